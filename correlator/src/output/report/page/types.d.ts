// For the type checker only: this file is no part of the page.

// What the Rust side writes. Fields that the page does not read are left out.

type Level = "confirmed" | "suspected" | "notice";
type Outcome = "ok" | "error" | "cancelled" | "unanswered";
type Role = "opener" | "operation" | "";
type Language = "python" | "node";
type End = [pid: number | null, program: string | null, service: string | null, address?: string | null];

/** `Row` in `calls.rs`. Times are in microseconds. */
type CallRow = [
  timing: [key: number, start: number, length: number, outcome: Outcome],
  kind: [protocol: string, transport: string, direction: "to_server" | "to_client", role: Role],
  request: [method: string, tool: string | null, id: string | number | null, session: number | null, task: string | null],
  client: End,
  server: End,
  traceparent: string | null,
  otherTraceparent: string | null,
  suspicion: [rules: string[], finding: string | null, intended: string | null] | null,
];

/** `FindingLine` in `../json.rs`. */
interface FindingLine {
  fingerprint: string;
  rule: string;
  level: Level;
  count: number;
  message: string;
  fix: string;
  time: string;
  pid?: number;
  program?: string;
  service?: string;
  server_service?: string;
  language?: Language;
  libraries?: Record<string, string>;
  namespace?: string;
  pod?: string;
  workload_kind?: string;
  workload?: string;
  container?: string;
  harm?: string;
  advisory?: { id: string; cause: string; report?: string; otherwise: string };
  calls: string[];
  evidence: { label: string; text: string }[];
}

/** What the reader knows as a finding: one fault, with all the sessions, tasks or processes that show it. */
interface Defect {
  fingerprint: string;
  level: Level;
  count: number;
  occurrences: number;
  is_known: boolean;
  tests: string[];
  calls: number[];
  sample: FindingEntry;
}

/** One occurrence. */
interface FindingEntry {
  line: FindingLine;
  lifecycle: string | null;
  traceparent: string | null;
  intended: string | null;
  parents: [call: number, traceparent: string][];
  cited: [label: string, call: number][];
  chain: Chain | null;
}

/** `Chain` in the engine's `record/cause.rs`. Times are microseconds from the job's beginning. */
interface Chain {
  link: string;
  job: Stretch;
  asked: [prompted: number, asked: number] | null;
  call: Stretch;
  other: Stretch | null;
  overlapping: Stretch[];
}

interface Stretch {
  name: string;
  trace: string | null;
  start: number;
  end: number | null;
}

/** What `correlator explain` says of a rule. */
interface RuleText {
  unit: "call" | "span";
  sections: [heading: string, text: string][];
  examples: Record<Language, { faulty: string; fixed: string }>;
}

interface Summary {
  calls: number;
  calls_with_context: number;
  operations: number;
  right: number;
  wrong: number;
  not_judged: number;
  spans: number;
  fingerprints: Record<Level, number>;
  suppressed: Record<string, number>;
  lost_bytes: number;
  lost_events: number;
  unreadable_streams: number;
  gaps: Record<string, number>;
  excused_gaps: number;
  evictions: Record<string, number>;
  rules_off: string[];
  command_exit?: number;
  left_running?: { pid: number; program: string }[];
}

/** `Run` in `mod.rs`. */
interface PageData {
  run: {
    version: string;
    host: string;
    /** The time in UTC, if the run goes on. */
    as_of: string | null;
    summary: Summary;
    has_wire: boolean;
    is_silent: boolean;
    defects: Defect[];
    /** Of each occurrence that stands, by its key. */
    fingerprints: Record<string, string>;
    has_all_fingerprints: boolean;
    rules: Record<string, RuleText>;
    gap_reasons: { description: string; count: number }[];
    gaps: { reason: string; time: string; pid?: number; program?: string; bytes?: number; excused?: true }[];
  };
  calls: CallRow[];
}

// What `run.js` makes of that.

/** Undefined if the traceparent is absent or malformed. */
type Id = string | undefined;

interface Context {
  traceparent: string | null;
  trace: Id;
  span: Id;
}

interface Call extends Context {
  key: number;
  start: number;
  end: number;
  outcome: Outcome;
  protocol: string;
  transport: string;
  role: Role;
  method: string;
  tool: string | null;
  id: string | number | null;
  task: string | null;
  session: string | null;
  sender: End;
  receiver: End;
  isToServer: boolean;
  otherTraceparent: string | null;
  rules: string[];
  findings: Finding[];
  /** The fingerprint of the finding that `intended` comes from. */
  blamedOn: string | null;
  intended: Context | null;
  shownText?: string;
}

/** A defect with its sample. `count` and `calls` are the sample's, `total` and `allCalls` those of all occurrences. */
interface Finding
  extends Omit<FindingLine, "calls">, Pick<FindingEntry, "lifecycle" | "cited" | "chain">, Pick<Defect, "occurrences" | "tests">, RuleText {
  total: number;
  allCalls: number[];
  isKnown: boolean;
  context: Context;
  intended: Context | null;
  parents: Map<number, Context>;
  calls: number[];
}

interface Run extends Omit<PageData["run"], "defects"> {
  findings: Finding[];
  calls: Call[];
  byKey: Map<number, Call>;
}

interface Party {
  id: number | string;
  name: string;
  detail: string;
}

// Where the reader is.

/** With no section, the view is at its finding. */
interface View {
  section: string | null;
  finding: string | null;
  filter: string;
  suspect: boolean;
  order: string;
  page: number;
}

interface Memory {
  /** The ids of the open cards. */
  open: string[];
  /** A selector. */
  focus: string | null;
}

// Drawing.

type Absent = null | undefined | false;
type Child = Node | string | number | Absent | Child[];
type Attributes = Record<string, string | number | EventListener | Absent>;

interface Story {
  finding: Finding;
  calls: Call[];
  faulty: Set<Call>;
  notes: Map<number, string>;
}

type Extent = [left: number, right: number];

interface Lane extends Party {
  rows: Extent[][];
  shade: "plain" | "shaded";
  role?: string;
  top: number;
  height: number;
}

interface Placed {
  lane: Lane;
  row: number;
  left: number;
  right: number;
  label: string;
}

interface Session extends Placed {
  opener: Call | undefined;
}

interface Bar extends Placed {
  call: Call;
  from: Lane;
  labelLeft: number;
  letterWidth: number;
}

interface Layout {
  lanes: Lane[];
  sessions: Session[];
  bars: Bar[];
  width: number;
  height: number;
}

type Mark = "faulty" | "mended" | Absent;

interface TreeNode {
  content: Child;
  mark: Mark;
  children: TreeNode[];
}

/** The top nodes of each trace. */
type Forest = Map<Id, TreeNode[]>;
