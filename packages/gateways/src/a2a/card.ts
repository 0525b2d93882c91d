export const A2A_VERSION = "1.0";

/** What the A2A gateway at `url` adds to the hub's agent card, in the card's JSON form. */
export function a2aCardParts(url: string): { supportedInterfaces: object[]; capabilities: object; skills: object[] } {
  return {
    supportedInterfaces: [{ url, protocolBinding: "JSONRPC", protocolVersion: A2A_VERSION }],
    capabilities: { streaming: true, pushNotifications: false },
    skills: [
      {
        id: "dispatch",
        name: "Hand out work",
        description:
          "Gives a task to one fitting worker on this hub and returns its result. Text is the objective, data is its context, and the metadata may set topic, kind and priority.",
        tags: ["tasks"],
        examples: ["Review pull request 7"],
      },
    ],
  };
}
