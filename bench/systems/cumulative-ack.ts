/** Acknowledges only the last message of each turn of the event loop, which covers those before it. */
export class CumulativeAck<Message> {
  private last: Message | undefined;

  constructor(private readonly acknowledge: (message: Message) => void) {}

  add(message: Message): void {
    if (this.last === undefined) setImmediate(() => this.flush());
    this.last = message;
  }

  flush(): void {
    if (this.last !== undefined) this.acknowledge(this.last);
    this.last = undefined;
  }
}
