/** Only the first of a run of events is sent unasked. The client takes the others one by one, by acknowledging. */
export class NotificationQueue<Event> {
  events: Event[] = [];
  /** These wait until the client has emptied the queue, and then start a new run. */
  deferred: Event[] = [];
  private defersNewEvents = false;

  constructor(
    private readonly format: (event: Event) => string,
    private readonly notify: (payload: string) => void,
  ) {}

  push(event: Event): void {
    if (this.defersNewEvents) this.deferred.push(event);
    else if (this.events.push(event) === 1) this.notify(this.format(event));
  }

  /** The reply that shows the event at the head. */
  head(): string {
    return this.events.length > 0 ? this.format(this.events[0] as Event) : 'OK';
  }

  releaseDeferred(): void {
    if (this.events.length > 0) return;
    this.defersNewEvents = false;
    for (const event of this.deferred.splice(0)) this.push(event);
  }

  /** Makes a run of the first event alone. The others, and any that come before it is acknowledged, follow later. */
  restartSingly(events: readonly Event[]): void {
    [this.events, this.deferred] = [events.slice(0, 1), events.slice(1)];
    this.defersNewEvents = events.length > 0;
  }

  acknowledge(): string {
    this.events.shift();
    return this.head();
  }
}
