// The page's own types. Those of its data are in data.d.ts.

/** Samples added up by thread, kind, stack and the buckets of time that they cover. */
type Rows = Record<"thread" | "kind" | "stack" | "first" | "buckets" | "weight" | "count", Float64Array>;

/** By node: its parent or -1, the node after the last one below it, and its place. */
type Tree = Record<"parent" | "end" | "place", Int32Array>;

interface Unpacked {
  data: Data;
  rows: Rows;
  tree: Tree;
  /** By place, the first place of the same function and line. One line may be inlined in one caller and not in another. */
  lineOf: Int32Array;
  /** By place, its line's text, if the profile holds that. */
  textOf: (SourceLine | undefined)[];
}

/** `self` and `under` are by node. */
type Weights = { total: number; samples: number } & Record<"self" | "under" | "stacks" | "threads", Float64Array>;

/** 1 for each that counts. */
type Mask = Uint8Array;

interface Matches {
  /** What was found, where that is not a name. */
  among: string;
  /** Null where only phases, waits or threads match. */
  places: Mask | null;
  /** Of the matching stacks alone. */
  weights: Weights;
}

/** A function, as reached along one path. Bottom-up, `weights` and `selves` are those of each of its nodes. */
interface Call {
  function: number;
  parent: Call | null;
  total: number;
  self: number;
  nodes: number[];
  weights: number[] | null;
  selves: number[] | null;
  children?: Call[];
}

type Block = Lane["waits"][0];

interface Spot { file: number; line: number }
/** The functions of one name, or one line. */
type Focus = string | Spot;
/** A start and an end, in the timeline's columns. */
type Stretch = [number, number];

/** All that the reader has chosen. A part is replaced, never changed in place. */
interface State {
  view: string;
  measure: Measure | null;
  thread: number | null;
  range: Stretch | null;
  /** The part of the timeline that is in sight. */
  window: Stretch | null;
  search: string;
  focus: Focus | null;
  spot: Spot | null;
  /** A node of the call that fills the flame graph's width. */
  zoom: number | null;
  /** By the key of each call that was opened or closed, how many children it shows. */
  opened: Map<string, number>;
  sort: string;
  rows: number;
  assembly: string;
  generated: boolean;
  theme: string | null;
  scroll: number;
}

interface App extends Unpacked {
  state: State;
  measure: Measure;
  /** By place. */
  focused: Mask | null;
  weights: Weights;
  matches: Matches | null;
  isDark: boolean;
  change(changes: Partial<State>): void;
}

/** It is mounted once. `update` follows each change while it is in sight, and redoes only what that change touched. */
interface View {
  node: HTMLElement;
  update(): void;
  /** After its first update since another view was in sight. */
  enter?(): void;
  goToMatch(): void;
}
