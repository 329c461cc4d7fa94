// What the API answers with, as far as the page reads it. Only tsc reads this file.

interface Session {
  tenant: string;
}

interface Job {
  job_id: string;
  status: string;
  end_reason: string | null;
  exit_code: number | null;
  error: string | null;
  created_at: string;
  finished_at: string | null;
  labels: Record<string, string>;
  command: string[];
  image: string | null;
  policy: { network_policies?: object } | null;
  policy_hash: string | null;
  /** Empty if the job's files are damaged. */
  usage: Partial<{
    artifacts: number;
    bytes: number;
    seconds: number;
    cpu_seconds: number | null;
    peak_memory_bytes: number | null;
    quotas_reached: string[];
  }>;
}

/** What is kept of each of a job's artifacts, of which there may be very many. */
interface Entry {
  artifact_id: string;
  path: string;
  kind: string;
  mime_type: string;
  size_bytes: number;
  sha256: string | null;
  title: string | null;
  status: string;
}

interface Artifact extends Entry {
  caption: string | null;
  created_at: string;
  provenance: { command: string | null; input_file_hashes: Record<string, string> };
}

interface JobEvent {
  id: number;
  type: string;
  time: string;
  data: Record<string, any>;
}

interface Changes {
  added: string[];
  changed: string[];
  removed: string[];
  truncated: boolean;
}

interface Rendered {
  html: string;
  unresolved: string[];
}

/** Where in the page the user is. `job` and `file` are empty where there is none. */
interface Place {
  view: 'jobs' | 'job' | 'signin' | 'unknown';
  job: string;
  tab: string;
  file: string;
  query: URLSearchParams;
}

type Child = Node | string | false | null | undefined;

interface Window {
  trustedTypes?: {
    createPolicy<Rules>(name: string, rules: Rules): Rules;
  };
}

interface HTMLElementTagNameMap {
  'file-excerpt': HTMLElement;
}
