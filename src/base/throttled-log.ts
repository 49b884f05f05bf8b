const EVERY_MS = 60_000;

/** Logs at most one line a minute for each topic, so that a repeating fault does not fill the log. */
export function throttledLog(log: (text: string) => void): (topic: string, text: string) => void {
  const loggedAt = new Map<string, number>();
  return (topic, text) => {
    if (Date.now() - (loggedAt.get(topic) ?? 0) < EVERY_MS) return;
    loggedAt.set(topic, Date.now());
    log(text);
  };
}
