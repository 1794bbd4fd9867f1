/** Only the first of a run of events is sent unasked. The client takes the others one by one, by acknowledging. */
export class NotificationQueue<Event> {
  events: Event[] = [];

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

  acknowledge(): string {
    this.events.shift();
    return this.head();
  }
}
