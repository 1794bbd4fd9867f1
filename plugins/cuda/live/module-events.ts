// Turns the driver's events about contexts and images into the server's about modules, and counts those that a thread
// of the program waits on.
import type { DeviceEvent } from '../../api';
import type { DriverEvent } from './driver-events';
import type { Gpus } from './gpus';
import type { Image, ImageTable } from './image-table';

export class ModuleEvents {
  private unacknowledged = 0;

  constructor(
    private readonly gpus: Gpus,
    private readonly images: ImageTable,
    private readonly acknowledged: () => void,
  ) {}

  /** One acknowledgement to the driver covers every event that has been read, so it waits for the server's last. */
  get areAcknowledged(): boolean {
    return this.unacknowledged === 0;
  }

  /** The server will acknowledge no more. */
  abandon(): void {
    this.unacknowledged = 0;
  }

  translate(event: DriverEvent): DeviceEvent[] {
    const { gpus, images } = this;
    switch (event.kind) {
      case 'context-created':
        gpus.addContext(event.context, event.gpu);
        return [];
      case 'image-loaded':
        gpus.addContext(event.context, event.gpu);
        return this.load([images.add(event, event.handle, event.size)]);
      case 'functions-loaded':
        return this.load(images.where(({ context, module }) => context === event.context && module === event.module));
      case 'image-unloaded':
        return this.unload(images.where(({ gpu, handle }) => gpu === event.gpu && handle === event.handle));
      case 'context-destroyed':
        gpus.removeContext(event.context);
        return this.unload(images.where(({ context }) => context === event.context));
      default:
        return [];
    }
  }

  private load(images: readonly Image[]): DeviceEvent[] {
    const modules = images.flatMap((image) => this.images.takeNewCode(image) ?? []);
    return modules.map((module) => ({ kind: 'module-loaded', module, acknowledge: this.expectAnswer() }));
  }

  private unload(images: readonly Image[]): DeviceEvent[] {
    for (const image of images) this.images.remove(image);
    const modules = images.flatMap((image) => image.modules);
    return modules.map(({ id }) => ({ kind: 'module-unloaded', id, acknowledge: this.expectAnswer() }));
  }

  private expectAnswer(): () => void {
    this.unacknowledged++;
    return () => {
      this.unacknowledged = Math.max(this.unacknowledged - 1, 0);
      if (this.areAcknowledged) this.acknowledged();
    };
  }
}
