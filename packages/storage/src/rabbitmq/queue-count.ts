/**
 * How many messages a queue must hold. RabbitMQ has no positions, so a loss shows only against this count. A message can
 * be delivered before it is confirmed, so another count is comparable only while no append is under way.
 */
export class QueueCount {
  /** Published, and not yet confirmed or refused. */
  unconfirmed = 0;

  /** `stored` are confirmed or seen, and not acknowledged. No message in the queue has a serial after `lastSerial`. */
  constructor(
    public stored: number,
    public lastSerial: string,
  ) {}

  publishing(serial: string): void {
    this.unconfirmed++;
    this.lastSerial = serial;
  }

  published(confirmed: boolean): void {
    this.unconfirmed--;
    if (confirmed) this.stored++;
  }

  atLeast(count: number): void {
    if (this.unconfirmed === 0) this.stored = Math.max(this.stored, count);
  }

  /** Gives a check of whether no append has been under way at any time since this call. */
  watchQuiet(): () => boolean {
    const [lastSerial, wasQuiet] = [this.lastSerial, this.unconfirmed === 0];
    return () => wasQuiet && lastSerial === this.lastSerial;
  }
}
