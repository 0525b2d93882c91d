export * from "@agentbus/client";
