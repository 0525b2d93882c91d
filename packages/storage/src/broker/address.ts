/** A broker's URL, taken apart so that its credentials stay out of messages. */
export interface BrokerUrl {
  readonly url: URL;
  /** Scheme, host, port and path: safe to show. */
  readonly address: string;
  readonly username: string | undefined;
  readonly password: string | undefined;
  /** What no message may hold, for `BrokerHealth`. */
  readonly secrets: string[];
}

/** Parses the URL in `variable`. Its errors never repeat the text, where a password could be anywhere. */
export function parseBrokerUrl(text: string, variable: string, schemes: readonly string[]): BrokerUrl {
  const invalid = new Error(
    `${variable} is not a URL like ${schemes[0]}://user:password@host:port: ` +
      `start it with ${schemes.map((scheme) => `${scheme}://`).join(" or ")}, and percent-encode the user and password`,
  );
  try {
    const url = new URL(text.trim());
    // An `@` behind the host means that a password held a bare `/`, `?` or `#`, and part of it was read as the host.
    const misread = `${url.pathname}${url.search}${url.hash}`.includes("@");
    if (misread || !url.hostname || !schemes.includes(url.protocol.slice(0, -1))) throw invalid;
    const [username, password] = [url.username, url.password].map((part) => decodeURIComponent(part) || undefined);
    // A user with no password is a token.
    const secrets = password ? [url.password, password] : username ? [url.username, username] : [];
    return { url, address: `${url.protocol}//${url.host}${url.pathname}`, username, password, secrets };
  } catch {
    throw invalid;
  }
}

export interface Server {
  readonly host: string;
  readonly port: number;
}

export function serverOf({ hostname, port }: URL, usualPort: number): Server {
  return { host: hostname.replace(/^\[|\]$/g, ""), port: Number(port || usualPort) };
}

/** The URLs in a list with commas between them. A comma inside a password is not followed by a scheme. */
export const splitUrls = (list: string): string[] => list.split(/,(?=\s*\w+:\/\/)/);
