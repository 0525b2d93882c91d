import Sqlite, { type Statement } from "better-sqlite3";

/** A set of stamps that may outgrow memory. SQLite spills it to a file that it deletes itself, also after a crash. */
export class StampSet {
  readonly #sql = new Sqlite("");
  readonly #add: Statement<[string]>;
  readonly #has: Statement<[string]>;

  constructor() {
    this.#sql.exec("CREATE TABLE stamps (stamp TEXT PRIMARY KEY) WITHOUT ROWID; BEGIN");
    this.#add = this.#sql.prepare("INSERT OR IGNORE INTO stamps VALUES (?)");
    this.#has = this.#sql.prepare("SELECT 1 FROM stamps WHERE stamp = ?");
  }

  add(stamp: string): void {
    this.#add.run(stamp);
  }

  has(stamp: string): boolean {
    return this.#has.get(stamp) !== undefined;
  }

  close(): void {
    this.#sql.close();
  }
}
