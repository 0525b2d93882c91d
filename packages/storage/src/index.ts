export { type BusLog, BusLogUnavailable, type Entry, type LogRecord } from "./bus-log.ts";
export { deadMailbox, type Mailbox, type MailboxKind, mailbox, mailboxOfKey } from "./mailbox.ts";
export { resolveBackend } from "./resolver.ts";
export { BACKENDS, type Backend, type StorageSettings, storageSettings } from "./settings.ts";
export { HomeInUse, lockHome } from "./sqlite/home-lock.ts";
export { getOrCreate, type StateStore, type StateWrite, scanAll } from "./state-store.ts";
export { type Commit, openStorage, type Storage, type StorageOptions } from "./storage.ts";
export { readTlsFiles, type TlsSettings, tlsSettings } from "./tls-settings.ts";
