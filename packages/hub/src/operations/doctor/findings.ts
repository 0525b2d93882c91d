import { errorMessage, type Finding } from "@agentbus/protocol";

export const fine = (check: string, message: string): Finding => ({ check, level: "ok", message });

export const warning = (check: string, message: string, fix: string): Finding => ({
  check,
  level: "warn",
  message,
  fix,
});

export const failure = (check: string, message: string, fix: string): Finding => ({
  check,
  level: "fail",
  message,
  fix,
});

/** What `look` finds, or a failure in the words of what it threw. One broken part hides nothing about the others. */
export async function attempt(
  check: string,
  fix: string,
  look: () => Finding[] | Promise<Finding[]>,
): Promise<Finding[]> {
  try {
    return await look();
  } catch (error) {
    return [failure(check, errorMessage(error), fix)];
  }
}
