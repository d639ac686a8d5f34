// Generated from src/html/data.rs by its test.

type Data = { title: string, about: string, costs: string, opening: Start, measures: Array<Measure>, ranks: Ranks | null, functions: Array<ProgramFunction>, files: Array<SourceFile>, places: Array<Place>, nodes: Nodes, stacks: Stacks, callees: Array<Name>, phases: Array<string>, waits: Array<Wait>, listings: Array<Listing>,
/**
 * By thread, its process.
 */
processes: Array<number>, commands: Array<Command>, timeline: Timeline,
/**
 * How many of the timeline's columns make one bucket of the rows.
 */
bucketColumns: number, };

type Start = { view: string, measure: string,
/**
 * For one thread, which may have no part in the elapsed time.
 */
measureOfAThread: string, assembly: boolean, generated: boolean, };

type Measure = { name: string, says: string,
/**
 * `time`, `bytes` or `count`.
 */
unit: string, kinds: Array<number>,
/**
 * The kinds of a gain and of a release, from which the peak within a range is worked out.
 */
changes: [number, number] | null, hasWaits: boolean, findings: Array<Finding>, causes: Array<Cause>, };

type Finding = { code: string, message: string, fix: string | null, };

type Cause = { code: string,
/**
 * Of the whole run, from 0 to 1.
 */
share: number, evidence: string, fix: string, function: Name | null, file: number | null, line: number | null, };

type Name = { whole: string,
/**
 * These two are what is shown. Where room is short, the scope goes first.
 */
scope: string, own: string, };

type ProgramFunction = { name: Name, language: string, colour: string, module: string,
/**
 * Whether it only marks where work changed hands.
 */
isHandover: boolean, };

type Place = { function: number, file: number | null, line: number | null, own: boolean, inlined: boolean, };

type SourceFile = { path: string, scoreName: string, lines: Array<SourceLine>, };

type SourceLine = { number: number, text: string, loopEnd: number | null, score: number | null, generated: string | null, };

type Nodes = {
/**
 * The tree of calls, depth first. Each size counts a node and all below it, which follow it.
 */
size: Array<number>, place: Array<number>, };

type Stacks = { node: Array<number>,
/**
 * The node that `--mine` charges.
 */
mine: Array<number>, callee: Array<number>, phase: Array<number>, wait: Array<number>,
/**
 * For `--mine`, a child process's time is a wait for it.
 */
waitOfMine: Array<number>,
/**
 * 1 for work on other threads, and 2 for work in other processes.
 */
elsewhere: Array<number>,
/**
 * It counts through all listings.
 */
instruction: Array<number>, };

type Wait = { kind: string | null, target: string | null, };

type Listing = { function: number,
/**
 * How many instructions the listings before it have.
 */
first: number, instructions: Array<Instruction>, loops: Array<Array<number>>, };

type Instruction = { address: string, text: string, file: number | null, line: number | null, target: number | null, };

type Command = { gist: string, whole: string | null, };

type Ranks = { verdict: string, ranks: Array<Rank>, };

type Rank = { number: number, host: string, total: string, inMpi: string, overMeanPercent: number, };

type Timeline = { end: number, columns: number, columnNs: number, names: Array<string>, threads: Array<Thread>, lanes: Array<Lane>, curves: Array<Curve>, };

type Thread = { name: string, aliveNs: number, workPercent: number, readyPercent: number | null, waitPercent: number | null, unknownPercent: number, pathPercent: number | null, bytes: number, peakBytes: number, };

type Lane = { thread: number, start: number, end: number,
/**
 * Three percentages for each column: work, ready and wait.
 */
shares: Array<number>,
/**
 * For each column, the percentage in which it was on the critical path. It is empty if that is never.
 */
critical: Array<number>,
/**
 * Each block is its start and end in columns, its name, its kind, and how many spans it stands for.
 */
waits: Array<[number, number, number, number, number]>, rows: Array<Array<[number, number, number, number, number]>>, marks: Array<number>, };

type Curve = { name: string, peak: number, levels: Array<number>, };
