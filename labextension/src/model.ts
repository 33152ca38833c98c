/** The shapes that REST and the widget's comm both deliver. */

export type Status =
  'idle' | 'running' | 'held' | 'completed' | 'removed' | 'transferring' | 'suspended';

export interface JobRow {
  id: string;
  schedd: string;
  cluster: number;
  proc: number;
  status: Status;
  owner: string;
  name: string;
  arguments: string;
  detail: string;
  failed: boolean;
  stale: boolean;
}

/** An error, or a schedd that could not be asked. */
export interface Problem {
  code: string;
  message: string;
  hint: string;
}

export interface Page {
  jobs: JobRow[];
  offset: number;
  total: number;
  counts: Record<Status, number>;
  problems: Problem[];
}
