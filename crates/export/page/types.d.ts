// The data that src/html/ writes, and the page's state. Numbers named for a table index it.

/** `changes` are the kinds of a gain and of a release, from which the peak within a range is worked out. */
interface Measure { name: string; says: string; unit: "time" | "bytes" | "count"; kinds: number[]; changes?: number[] | null }
interface Finding { code: string; message: string; fix: string | null }
interface ProgramFunction { name: string; language: string; colour: string; module: string }
interface Place { function: number; file: number | null; line: number | null; own: boolean; inlined: boolean }
interface SourceLine { number: number; text: string; loopEnd: number | null; score: number | null; generated: string | null }
interface SourceFile { path: string; scoreName: string; lines: SourceLine[] }
interface Instruction { listing: number; function: number; address: string; text: string; file: number | null; line: number | null }
interface Rank { rank: number; host: string; time_ms: number | null; mpi_time_ms: number | null; over_mean_percent: number }
interface ThreadRow {
  name: string; alive_s: number; bytes: number; peak_bytes: number;
  work_percent: number; ready_percent: number | null; wait_percent: number | null; unknown_percent: number;
}

/** Start and end in columns, name, kind, and how many spans it stands for. */
type Block = [number, number, number, number, number];
/** `shares` holds three percentages for each column: work, ready and wait. */
interface Lane { thread: number; start: number; end: number; shares: number[]; waits: Block[]; rows: Block[][]; marks: number[] }
interface Curve { name: string; peak: number; levels: number[] }
interface Timeline { end: number; columns: number; columnNs: number; names: string[]; threads: ThreadRow[]; lanes: Lane[]; curves: Curve[] }

interface Data {
  title: string;
  about: string;
  costs: string;
  causes: { sentence: string; clause: string; file: number | null; line: number | null }[];
  tab: string;
  details: { assembly: boolean; generated: boolean };
  measure: string;
  measures: Measure[];
  findings: Finding[];
  ranks: { verdict: string; ranks: Rank[] } | null;
  functions: ProgramFunction[];
  files: SourceFile[];
  places: Place[];
  /** A tree of places in which parents come first; a root's parent is -1. */
  nodes: { parent: number[]; place: number[] };
  /** `mine` is the node that `--mine` charges. A `callee` or an `instruction` of -1 is none. */
  stacks: { node: number[]; mine: number[]; callee: number[]; phase: number[]; instruction: number[] };
  callees: string[];
  phases: string[];
  instructions: Instruction[];
  /** By thread, the main thread of its process. */
  processes: number[];
  commands: Record<number, { gist: string; whole: string | null } | undefined>;
  timeline: Timeline;
  bucketColumns: number;
}

/** Samples added up by thread, kind, stack and the buckets of time that they cover. */
type Rows = Record<"thread" | "kind" | "stack" | "first" | "buckets" | "weight" | "count", Float64Array>;

/** What the current filter selects. */
type Weights = { total: number; samples: number } & Record<"self" | "under" | "stacks" | "threads" | "instructions", Float64Array>;

/** By place, whether the search matches it; by node, whether one below it matches; and the heaviest node that does, or -1. */
interface Matches { has(text: string): boolean; places: boolean[]; above: Uint8Array; heaviest: number; total: number }

/** A function, as reached along one path. `nodes`, `weights` and `selves` are what lies behind it. */
interface Call { function: number; parent: Call | null; total: number; self: number; nodes: number[]; weights: number[]; selves: number[]; children?: Call[] }

interface Spot { file: number; line: number }
/** A start and an end, in the timeline's columns. */
type Stretch = [number, number];

interface State {
  tab: string;
  measure: Measure;
  thread: number | null;
  range: Stretch | null;
  search: string;
  spot: Spot | null;
}

interface App {
  data: Data;
  state: State;
  weights: Weights;
  matches: Matches | null;
  change(changes: Partial<State>): void;
}
