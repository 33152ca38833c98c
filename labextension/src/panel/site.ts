/** What a site can ask of the user before it takes a job: a required key, or a sign-in. */

import { Notification } from '@jupyterlab/apputils';

import { element, input, labelled, showProblems } from '../shared/dom';
import type { Problem } from '../shared/model';
import type { Api } from './api';

const WAIT_POLL_MS = 1000;

/** Asks for the value of a required key, and has it remembered. Returns false for Cancel. */
export async function askForKey(api: Api, key: string, message: string): Promise<boolean> {
  const [value, banners] = [input(key), element('div', '')];
  const body = element(
    'div',
    'jc-dialog jc-view',
    banners,
    element('p', '', message),
    labelled(key, value),
    element('div', 'jc-hint', 'It is remembered for all your jobs at this site.'),
  );
  while (await api.confirm(`What is your ${key}?`, body, 'Remember', false)) {
    try {
      if (value.value.trim()) {
        await api.put('site/keys', { keys: { [key]: value.value } });
        return true;
      }
    } catch (error) {
      showProblems(banners, [error as Problem]);
    }
  }
  return false;
}

/** Asks for each key that the site's profile requires and lacks. Returns false for Cancel. */
export async function askForMissingKeys(api: Api): Promise<boolean> {
  for (;;) {
    const { missing } = await api.get<{ missing: Problem | null }>('site');
    if (!missing?.key) {
      return true;
    }
    if (!(await askForKey(api, missing.key, missing.message))) {
      return false;
    }
  }
}

interface Waits {
  sign_in: string[];
  packing: { step: string; done: number | null } | null;
}

/** Shows what `request` waits for: a sign-in at an address, an environment's packing, or an upload. */
export async function showingWaits<T>(api: Api, request: Promise<T>): Promise<T> {
  const shown = new Map<string, string>();
  let waiting = true;
  const check = async (): Promise<void> => {
    const { sign_in, packing } = await api.get<Waits>('status');
    if (packing && waiting) {
      const [message, progress] = [`${packing.step}…`, packing.done ?? 0];
      const id =
        shown.get('packing') ?? Notification.emit(message, 'in-progress', { autoClose: false });
      shown.set('packing', id);
      Notification.update({ id, message, progress });
    }
    for (const address of sign_in.filter((each) => waiting && !shown.has(each))) {
      const callback = (): void => void window.open(address, '_blank', 'noopener');
      const options = { autoClose: false as const, actions: [{ label: 'Sign in', callback }] };
      shown.set(
        address,
        Notification.warning(`The submit waits for a sign-in at ${address}`, options),
      );
    }
  };
  const timer = window.setInterval(() => void check().catch(() => undefined), WAIT_POLL_MS);
  try {
    return await request;
  } finally {
    waiting = false;
    clearInterval(timer);
    shown.forEach((id) => Notification.dismiss(id));
  }
}
