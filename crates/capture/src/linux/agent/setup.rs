//! Gets the agent into the program.

use super::abilities::Abilities;
use super::{AgentSource, Census, OwnClocks, Role, Takeover, Threads, refusals};
use crate::feed::Backlog;
use crate::linux::perf::Clock;
use crate::linux::{scripts, sys};
use crate::{Options, Sampler};
use scoville_agent::{Agent, Refusal, mode};
use scoville_events::HiddenOption;
use scoville_launch::Launch;
use std::path::Path;

impl AgentSource {
    /// For processes that are running already, where perf events are denied. It only finds their threads and code.
    pub fn without_agent(pids: Vec<u32>, scripts: scripts::Shared, backlog: Backlog) -> Self {
        let threads = Threads::new(None, Some("it was running already, and perf events are denied".into()), scripts);
        Self::new(threads, Role::Alone(Census::of_running(pids, false)), backlog)
    }

    fn new(threads: Threads, role: Role, backlog: Backlog) -> Self {
        Self {
            threads,
            role,
            clocks: None,
            unserved_guest: None,
            guest_waits_until_ns: 0,
            walks: Default::default(),
            backlog,
            read_until_ns: 0,
            was_strained: false,
        }
    }
}

/// The agent, for a program that we start or that loads it itself.
pub struct Launched {
    /// Or why there is none.
    agent: Result<Agent, String>,
    /// Why the first program does not get it.
    refusal: Option<Refusal>,
    options: Options,
    abilities: Abilities,
}

impl Launched {
    pub fn new(options: Options) -> Self {
        let agent = Agent::new(if options.heap { mode::HEAP } else { 0 }, options.period_ns());
        let agent = agent
            .map_err(|error| error.to_string())
            .inspect_err(|error| log::info!("the agent could not start: {error}"));
        Self { agent, refusal: None, options, abilities: Abilities { has_timers: false, has_triggers: false } }
    }

    /// The error says why the agent cannot serve. Only the library's larger build can be a guest.
    pub fn as_guest(options: Options, abilities: Abilities) -> Result<Self, String> {
        if !abilities.has_timers {
            return Err("this kernel's CPU timers cut system calls short; use `scoville run`, or a newer Linux".into());
        }
        let agent = Agent::new(mode::HEAP, options.period_ns());
        let agent = agent.map_err(|error| format!("the agent could not start: {error}"))?;
        let always = mode::SAMPLES | mode::MAY_USE_TIMERS | mode::TIMES_ALL | mode::SERVES_ALL | mode::TELLS_ALL;
        agent.set_mode(always | if options.heap { mode::HEAP } else { 0 });
        Ok(Self { agent: Ok(agent), refusal: None, options, abilities })
    }

    pub fn paths(&self) -> Option<[String; 2]> {
        self.agent.as_ref().ok().map(Agent::paths)
    }

    pub fn into_guest_source(self, pid: u32, scripts: scripts::Shared, backlog: Backlog) -> AgentSource {
        let clocks = self.abilities.has_triggers.then(|| OwnClocks::new(self.options));
        let source = self.into_source(pid, None, scripts, backlog);
        AgentSource {
            role: Role::Alone(Census::of_running(vec![pid], true)),
            clocks,
            unserved_guest: Some(pid),
            guest_waits_until_ns: sys::now_ns() + 1500 * sys::MILLISECOND,
            ..source
        }
    }

    fn error(&self) -> Option<&str> {
        self.agent.as_ref().err().map(String::as_str)
    }

    pub fn holder_pid(&self) -> Option<u32> {
        self.agent.as_ref().ok().map(Agent::holder_pid)
    }

    /// Has every thread sample itself, since the agent's channel needs no locked memory.
    pub fn prefer_to_perf(&mut self) {
        if self.samples() {
            self.options.sampler = Sampler::Agent;
        }
    }

    fn samples(&self) -> bool {
        matches!(self.options.sampler, Sampler::Auto | Sampler::Agent)
    }

    fn can_sample(&self) -> bool {
        self.samples() && (self.abilities.has_timers || self.abilities.has_triggers)
    }

    /// Sets the program's environment. `sees_kernel` is `None` without perf events.
    pub fn prepare(&mut self, launch: &mut Launch, program: &Path, sees_kernel: Option<bool>) {
        if self.samples() {
            self.abilities = Abilities::find(sees_kernel.is_some());
        }
        let Ok(agent) = &self.agent else { return };
        let Abilities { has_timers, has_triggers } = self.abilities;
        let bits = [
            (mode::HEAP, self.options.heap),
            (mode::OBJECTS, self.options.objects),
            (mode::SAMPLES, self.can_sample()),
            (mode::MAY_USE_TIMERS, has_timers),
            // Where a perf event can wake the agent, no thread gets a signal until it is known to need one.
            (mode::TIMES_ALL, !has_triggers || self.options.sampler == Sampler::Agent),
            (mode::SERVES_ALL, sees_kernel.is_none() || self.options.sampler == Sampler::Agent),
            (mode::TELLS_ALL, sees_kernel.is_none()),
        ];
        agent.set_mode(bits.into_iter().filter(|&(_, is_set)| is_set).map(|(bit, _)| bit).sum());
        launch.environment.push(agent.spans_variable());
        if let Some(option) = self.options.hidden_option {
            agent.set_hidden_option(option);
        }
        if self.options.heap || self.can_sample() || self.options.hidden_option.is_some() {
            match agent.preload_variables(program, launch.arguments.first()) {
                Ok(variables) => launch.environment.extend(variables),
                Err(refusal) => self.refusal = Some(refusal),
            }
        }
    }

    /// A line for the user, if the first program cannot be given its hidden option.
    pub fn option_notice(&self) -> Option<String> {
        let HiddenOption { variable, text, .. } = self.options.hidden_option?;
        let cause = self.absence()?;
        Some(format!("{cause}, so its compiled code has no names; to get them, add `{text}` to {variable}"))
    }

    /// Why the first program does not get the agent.
    pub fn absence(&self) -> Option<String> {
        match (self.error(), self.refusal) {
            (Some(error), _) => Some(format!("the agent could not start ({error})")),
            (None, refusal) => Some(format!("the program {}", refusals::describe(refusal?))),
        }
    }

    /// Why no program at all can be sampled by the agent.
    fn general_obstacle(&self) -> Option<String> {
        match &self.agent {
            Err(error) => Some(format!("the agent could not start ({error})")),
            Ok(_) if !self.can_sample() => {
                Some("this kernel has no clock that can signal a thread without cutting a system call short".to_owned())
            }
            Ok(_) => None,
        }
    }

    /// Why the agent cannot sample the first program.
    pub fn obstacle(&self) -> Option<String> {
        self.general_obstacle()
            .or_else(|| self.refusal.map(|refusal| format!("the program {}", refusals::describe(refusal))))
    }

    /// `perf` has the clock, if the agent may switch that, and whether it samples the kernel.
    pub fn into_source(
        self,
        pid: u32,
        perf: Option<(Option<Clock>, bool)>,
        scripts: scripts::Shared,
        backlog: Backlog,
    ) -> AgentSource {
        let obstacle = self.general_obstacle();
        let role = match perf {
            Some((Some(clock), sees_kernel)) => {
                Role::Beside(Takeover::new(self.options, self.abilities, clock, sees_kernel))
            }
            None if self.samples() => Role::Alone(Census::default()),
            _ => Role::Passive { has_perf: perf.is_some() },
        };
        let mut threads = Threads::new(self.agent.ok(), obstacle, scripts);
        if let Some(refusal) = self.refusal {
            threads.refuse(pid, 0, refusal);
        }
        AgentSource::new(threads, role, backlog)
    }
}
