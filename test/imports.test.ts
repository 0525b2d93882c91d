import { readdirSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join, relative, resolve } from "node:path";
import { describe, expect, it } from "vitest";

const ROOT = join(import.meta.dirname, "..");
const PACKAGES = join(ROOT, "packages");

const BELOW_HUB = ["storage", "core", "federation", "client", "mcp", "gateways", "console"];

/** What each package may import besides `protocol`. */
const MAY_IMPORT: Record<string, string[]> = {
  protocol: [],
  storage: [],
  core: ["storage"],
  federation: ["core"],
  client: [],
  mcp: ["client"],
  gateways: ["client"],
  hosts: ["client"],
  console: ["client"],
  hub: BELOW_HUB,
  cli: [...BELOW_HUB, "hosts", "hub"],
};

/** The functions that go with storage's interfaces, and do no I/O of their own. */
const STORAGE_VOCABULARY = ["deadMailbox", "isBroker", "mailbox", "mailboxOfKey", "scanAll"];

const BROKER_CLIENT = /^(amqplib|kafkajs|ioredis|better-sqlite3|@nats-io\/)/;
const NETWORK = /^(express|ws|undici|(node:)?(https?|http2|net|tls|dgram))(\/|$)/;

/** Static, type-only and dynamic imports, and the built-in modules that are fetched without one. */
function specifiersIn(source: string) {
  const found =
    /^(?:(?:import|export)\b[^;"=]*\bfrom|\} from|import) "([^"]+)"|\b(?:import|require|getBuiltinModule)\(([^)]*)\)/gm;
  return [...source.matchAll(found)].flatMap(
    ([, name, call = ""]) => name ?? call.match(/(?<=")[\w@.][^"\s]*(?<!:)(?=")/g) ?? [],
  );
}

const packages = readdirSync(PACKAGES, { withFileTypes: true }).flatMap((entry) =>
  entry.isDirectory() ? entry.name : [],
);

const filesOf = (owner: string) =>
  readdirSync(join(PACKAGES, owner, "src"), { recursive: true, encoding: "utf8" })
    .filter((path) => /\.tsx?$/.test(path))
    .map((path) => join(PACKAGES, owner, "src", path));

const imports = packages.flatMap((owner) =>
  filesOf(owner).flatMap((file) =>
    specifiersIn(readFileSync(file, "utf8")).map((specifier) => ({ owner, file, specifier })),
  ),
);

const packageOf = (specifier: string) => specifier.split("/", specifier[0] === "@" ? 2 : 1).join("/");

const { dependencies, bundleDependencies } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));

function offenders(breaksRule: (each: (typeof imports)[number]) => boolean) {
  return imports.filter(breaksRule).map(({ file, specifier }) => `${relative(ROOT, file)} imports ${specifier}`);
}

describe("imports", () => {
  it("are found in each of their forms", () => {
    const source = `import a from "a";\nimport type {\n  B,\n} from "b";\nexport * from "c";\nimport "d";
      await import("e"); process.getBuiltinModule(scheme === "https:" ? "node:f" : "node:g"); say('mail from "bob"');`;
    expect(specifiersIn(source)).toEqual(["a", "b", "c", "d", "e", "node:f", "node:g"]);
    expect(imports).toContainEqual(expect.objectContaining({ owner: "storage", specifier: "kafkajs" }));
  });

  it("between packages follow the table", () => {
    expect(Object.keys(MAY_IMPORT)).toEqual(expect.arrayContaining(packages));
    expect(
      offenders(({ owner, specifier }) => {
        const [scope, name = ""] = specifier.split("/");
        return scope === "@agentbus" && name !== "protocol" && !MAY_IMPORT[owner]?.includes(name);
      }),
    ).toEqual([]);
  });

  it("give the core storage's interfaces, and nothing that opens a backend", () => {
    const named = filesOf("core").flatMap((file) =>
      [
        ...readFileSync(file, "utf8").matchAll(/^(?:import|export) (?!type )([^;]*) from "@agentbus\/storage"/gm),
      ].flatMap(([, names = ""]) => names.replace(/\btype \w+/g, "").match(/[\w*]+/g) ?? []),
    );
    expect(named).toContain("scanAll");
    expect(named.filter((name) => !STORAGE_VOCABULARY.includes(name))).toEqual([]);
  });

  it("by path stay inside their package", () => {
    const leaves = (owner: string, path: string) => relative(join(PACKAGES, owner), path).startsWith("..");
    expect(
      offenders(
        ({ owner, file, specifier }) => specifier[0] === "." && leaves(owner, resolve(dirname(file), specifier)),
      ),
    ).toEqual([]);
  });

  it("of broker and database clients are in storage, but for the NATS bridge's", () => {
    const isBridge = (owner: string, specifier: string) => owner === "gateways" && specifier.startsWith("@nats-io/");
    expect(
      offenders(
        ({ owner, specifier }) => BROKER_CLIENT.test(specifier) && owner !== "storage" && !isBridge(owner, specifier),
      ),
    ).toEqual([]);
  });

  it("give the core no network, and the protocol no I/O at all", () => {
    expect(offenders(({ owner, specifier }) => owner === "core" && NETWORK.test(specifier))).toEqual([]);
    expect(offenders(({ owner, specifier }) => owner === "protocol" && !/^(\.|zod$)/.test(specifier))).toEqual([]);
  });

  it("name only what an installation has", () => {
    expect(bundleDependencies.toSorted()).toEqual(packages.map((name) => `@agentbus/${name}`));
    expect(
      offenders(({ owner, specifier }) => {
        // The console's page is built into static files.
        if (owner === "console" || specifier[0] === "." || isBuiltin(specifier)) return false;
        return !(packageOf(specifier) in dependencies);
      }),
    ).toEqual([]);
  });

  it("use each dependency that an installation fetches", () => {
    const used = new Set([...bundleDependencies, ...imports.map(({ specifier }) => packageOf(specifier))]);
    expect(Object.keys(dependencies).filter((name) => !used.has(name))).toEqual([]);
  });
});
