//! Observations, replayed with no process behind them. Times are in milliseconds.

mod elapsed;
mod heap;
mod pools;
mod script;
mod tasks;
mod waits;
