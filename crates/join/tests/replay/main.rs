//! Observations, replayed with no process behind them. Times are in milliseconds.

mod heap;
mod pools;
mod script;
mod tasks;
mod waits;
