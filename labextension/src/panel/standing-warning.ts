import { Notification } from '@jupyterlab/apputils';

/** A notification that is shown once, and is dismissed when it no longer applies. */
export class StandingWarning {
  text = '';
  private id = '';

  /** An empty text dismisses it. */
  show(text: string, action: Notification.IAction | null): void {
    if (text !== this.text) {
      if (this.id) {
        Notification.dismiss(this.id);
      }
      const actions = action ? [action] : [];
      this.id = text && Notification.warning(text, { autoClose: false, actions });
      this.text = text;
    }
  }
}
