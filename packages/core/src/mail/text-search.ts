/** A test for whether stored JSON holds `text` in any case, as it was typed or as a JSON string would spell it. */
export function containing(text: string): (json: string) => boolean {
  const needle = text.toLowerCase();
  const escaped = JSON.stringify(needle).slice(1, -1);
  // Some encoders write every character outside ASCII as an escape.
  const decode = (_: string, hex: string): string => String.fromCharCode(Number.parseInt(hex, 16));
  return (json) => {
    const haystack = json.replace(/\\u([0-9a-f]{4})/gi, decode).toLowerCase();
    return haystack.includes(needle) || (escaped !== needle && haystack.includes(escaped));
  };
}
