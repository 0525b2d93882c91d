import { useEffect, useState } from "preact/hooks";

export type Params = Record<string, string | undefined>;

/** What is shown. It lives in the address's fragment, so a view can be bookmarked and no server sees it. */
export interface Route {
  readonly page: string;
  readonly params: Params;
}

function currentRoute(): Route {
  const [, page = "", query] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { page, params: Object.fromEntries([...new URLSearchParams(query)].filter(([, value]) => value)) };
}

export function href(page: string, params: Params = {}): string {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value) as string[][]).toString();
  return `#/${page}${query && `?${query}`}`;
}

/** The address of the current page with some parameters changed. */
export function hrefWith(changes: Params): string {
  const { page, params } = currentRoute();
  return href(page, { ...params, ...changes });
}

/** Changes parameters in place, so that typing in a filter does not fill the Back button. */
export function setParams(changes: Params): void {
  location.replace(hrefWith(changes));
}

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const update = (): void => setRoute(currentRoute());
    update();
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  return route;
}

export interface PageProps {
  params: Params;
}
