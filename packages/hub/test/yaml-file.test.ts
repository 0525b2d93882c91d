import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { tempFolder } from "../../../test/support/temp-folder.ts";
import { readYaml } from "../src/config/yaml-file.ts";

function read(text: string) {
  const file = join(tempFolder(), "pasted.yaml");
  writeFileSync(file, text);
  return readYaml(file).value;
}

it.each([
  ["curly quotes", "rules:\n  - { action: bus.send, topic: “prod.eu”, effect: deny }\n", /:2: .*curly quote “/],
  ["a no-break space", "host: localhost\nport:\u00a07700\nlog_level: info\n", /:2: .*no-break space/],
  ["a Markdown fence", "```yaml\nport: 7700\n```\n", /:1: this is Markdown/],
  ["two documents", "port: 7700\n---\nhost: localhost\n", /:2: a second YAML document/],
])("names %s in a pasted file", (_, text, message) => {
  expect(() => read(text)).toThrow(message);
});

it("keeps curly quotes that are inside a value or a comment", () => {
  expect(read('# “note”\npassword: "“x”"\nuser: o’neil\n')).toEqual({ password: "“x”", user: "o’neil" });
});
