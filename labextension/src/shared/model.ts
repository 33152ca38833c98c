/** The shapes that REST and the widget's comm both deliver. */

export type Status =
  'idle' | 'running' | 'held' | 'completed' | 'removed' | 'transferring' | 'suspended' | 'unknown';
export type State = Status | 'failed';
export type Counts = Partial<Record<State, number>>;
export type Stream = 'stdout' | 'stderr';

export interface JobRow {
  id: string;
  schedd: string;
  cluster: number;
  proc: number;
  status: Status;
  owner: string;
  name: string;
  command: string;
  arguments: string;
  description: string;
  detail: string;
  since: number | null;
  run_seconds: number;
  starts: number;
  memory_used: number | null;
  request_memory: number | null;
  request_cpus: number | null;
  failed: boolean;
  in_queue: boolean;
  stale: boolean;
}

/** An error, or a schedd that could not be asked. */
export interface Problem {
  code: string;
  message: string;
  hint: string;
  advertised?: Counts;
  /** False for a warning. */
  error?: boolean;
  /** A schedd that is slow, and may still answer. */
  pending?: boolean;
  /** The submit key that the site requires, for the code `missing_key`. */
  key?: string;
}

export class Failure extends Error implements Problem {
  constructor(
    readonly code: string,
    message: string,
    readonly hint = '',
    readonly key?: string,
  ) {
    super(message);
  }
}

export interface Query {
  offset: number;
  limit: number;
  sort: string;
  q: string;
  status: string;
}

export interface Page {
  jobs: JobRow[];
  offset: number;
  total: number;
  counts: Counts;
  problems: Problem[];
}

export interface Progress {
  counts: Counts;
  total: number;
  text: string;
}

export interface Explanation {
  id: string;
  code: string;
  summary: string;
  details: string[];
  fixes: { name: string; label: string; warning: string }[];
}

export interface Outcome {
  id: string;
  ok: boolean;
  changed: boolean;
  code: string | null;
  message: string;
  hint: string;
}

export interface OutputPart {
  text: string;
  offset: number;
  next_offset: number;
  size: number;
  done: boolean;
  note: string;
}

export interface Health {
  name: string;
  state: 'fine' | 'stale' | 'problem';
  stale_since: number | null;
  problem: Problem | null;
}

export interface Slot {
  cpus: number;
  free_cpus: number;
  memory: number;
  free_memory: number;
  gpus: number;
  free_gpus: number;
}

export type Action = 'hold' | 'release' | 'remove' | 'edit' | 'fix';

/** What the shared views need: REST in the panel, and the kernel in a widget. */
export interface Backend {
  act(action: Action, ids: string[], options: object): Promise<Outcome[]>;
  explain(id: string): Promise<Explanation>;
  output(id: string, stream: Stream, offset: number): Promise<OutputPart>;
  /** Shows a dialog, and says whether it was accepted. */
  confirm(title: string, body: HTMLElement, accept: string, danger: boolean): Promise<boolean>;
}
