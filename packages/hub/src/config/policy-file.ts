import { policyFile, type Rule } from "@agentbus/core";
import { explainIssues } from "@agentbus/protocol/actions";
import { ConfigError, readYaml } from "./yaml-file.ts";

export function readPolicy(file: string): Rule[] {
  const yaml = readYaml(file);
  const input = yaml.value ?? {};
  const parsed = policyFile.safeParse(input);
  if (parsed.success) return parsed.data.rules;
  const { path, message } = explainIssues(policyFile, input, parsed.error, "key");
  throw new ConfigError(`${yaml.locate(path)}: ${message}`);
}
