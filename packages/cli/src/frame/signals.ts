/** Aborts on the first SIGINT or SIGTERM, so that the command can finish what it holds. A second ends the process. */
export function stopSignal(): AbortSignal {
  const stop = new AbortController();
  for (const name of ["SIGINT", "SIGTERM"] as const) {
    process.on(name, () => {
      if (stop.signal.aborted) process.exit(128 + process.getBuiltinModule("node:os").constants.signals[name]);
      stop.abort();
    });
  }
  return stop.signal;
}
