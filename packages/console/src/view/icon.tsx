import type { VNode } from "preact";

const ring = (x: number, y: number, radius: number): string =>
  `M${x - radius} ${y}a${radius} ${radius} 0 1 0 ${2 * radius} 0a${radius} ${radius} 0 1 0 ${-2 * radius} 0`;

const PATHS = {
  pulse: "M3 12h4l3-7 4 14 3-7h4",
  agents: `${ring(9, 8, 3.5)}M2.5 20a6.5 6 0 0 1 13 0M16 5a3.5 3.5 0 0 1 0 6M18.500 15a6 6 0 0 1 3 5`,
  mesh: `${ring(12, 5, 2.5)}${ring(5, 18, 2.5)}${ring(19, 18, 2.5)}M10.800 7.300l-4.600 8.400M13.200 7.300l4.600 8.400M7.500 18h9`,
  talk: "M4 5h16v11h-9l-4 4v-4H4z",
  tail: `${ring(12, 12, 1.5)}M8 8a5.600 5.600 0 0 0 0 8M16 8a5.600 5.600 0 0 1 0 8M5 5a10 10 0 0 0 0 14M19 5a10 10 0 0 1 0 14`,
  tasks: "M4 7l2 2 3-4M4 17l2 2 3-4M13 7h7M13 17h7",
  approve: "M12 3l8 3v6c0 4-3 7.500-8 9-5-1.500-8-5-8-9V6zM9 12l2 2 4-4",
  letter: "M3 6h18v13H3zM3 7l9 7 9-7",
  trace: `${ring(6, 18, 2.5)}${ring(18, 6, 2.5)}M8.500 18H15a3 3 0 0 0 0-6H9a3 3 0 0 1 0-6h6.500`,
  audit: "M6 3h12v18H6zM9.500 8h5M9.500 12h5M9.500 16h2",
  search: `${ring(11, 11, 6)}M16 16l4 4`,
  warning: "M12 4l9 16H3zM12 10v4M12 17v.1",
  check: `${ring(12, 12, 9)}M8 12.500l3 3 5-6`,
  close: "M6 6l12 12M18 6L6 18",
  arrow: "M5 12h14M14 7l5 5-5 5",
  theme: `${ring(12, 12, 8)}M12 4v16M12 9h7M12 15h7M12 12h8`,
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
} as const;

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
