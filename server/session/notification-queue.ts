/** Only the first of a run of events is sent unasked. The client takes the others one by one, by acknowledging. */
export class NotificationQueue<Event> {
  events: Event[] = [];
  /** These wait until the client has emptied the queue, and then start a new run. */
  deferred: Event[] = [];

  constructor(
    private readonly format: (event: Event) => string,
    private readonly notify: (payload: string) => void,
  ) {}

  push(event: Event): void {
    if (this.events.push(event) === 1) this.notify(this.format(event));
  }

  /** The reply that shows the event at the head. */
  head(): string {
    return this.events.length > 0 ? this.format(this.events[0] as Event) : 'OK';
  }

  releaseDeferred(): void {
    if (this.events.length === 0) for (const event of this.deferred.splice(0)) this.push(event);
  }

  acknowledge(): string {
    this.events.shift();
    return this.head();
  }
}
