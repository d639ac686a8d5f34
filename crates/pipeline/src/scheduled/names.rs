//! The functions and lines of the frames that may launch tasks, named when they are first needed.

use rustc_hash::FxHashMap;
use scoville_profile::{Frame, ModuleId, ModuleKind, Profile};
use scoville_runtimes::{Resolved, Scheduler};
use scoville_symbolize::{Early, Inputs};
use std::rc::Rc;
use std::time::{Duration, Instant};

/// After a slow reading of a binary, it rests for this many times as long.
const TIME_SHARE: u32 = 5;
const SLOW: Duration = Duration::from_millis(50);

#[derive(Default)]
struct Module {
    unnamed: Vec<u64>,
    may_launch: Option<bool>,
    rests_until: Option<Instant>,
}

#[derive(Default)]
pub struct Names {
    early: Option<Early>,
    named: FxHashMap<Frame, Rc<[Resolved]>>,
    modules: FxHashMap<ModuleId, Module>,
    /// How many of the profile's frames have been sorted into `modules`.
    sorted: usize,
}

impl Names {
    /// Outermost first. Empty for a frame of the runtime or of a library.
    pub fn of(
        &mut self,
        frame: Frame,
        scheduler: &dyn Scheduler,
        profile: &Profile,
        inputs: &Inputs,
    ) -> Rc<[Resolved]> {
        if let (Frame::Native { module, .. }, false) = (frame, self.named.contains_key(&frame)) {
            self.sort(profile);
            self.name_all_in(module, scheduler, profile, inputs);
        }
        self.named.get(&frame).cloned().unwrap_or_default()
    }

    fn sort(&mut self, profile: &Profile) {
        for frame in &profile.frames[self.sorted..] {
            if let Frame::Native { module, address } = *frame {
                self.modules.entry(module).or_default().unnamed.push(address);
            }
        }
        self.sorted = profile.frames.len();
    }

    /// Opening a binary costs more than naming an address, so all that have been seen are named together.
    fn name_all_in(&mut self, id: ModuleId, scheduler: &dyn Scheduler, profile: &Profile, inputs: &Inputs) {
        let module = self.modules.entry(id).or_default();
        let may_launch = || {
            let is_jit = profile.modules[id as usize].kind() == ModuleKind::Jit;
            inputs.images.get(&id).is_some_and(|open| is_jit || scheduler.may_launch(&open.image))
        };
        if !*module.may_launch.get_or_insert_with(may_launch) {
            return module.unnamed.clear();
        }
        let began = Instant::now();
        if module.unnamed.is_empty() || module.rests_until.is_some_and(|until| began < until) {
            return;
        }
        let addresses = std::mem::take(&mut module.unnamed);
        let named = self.early.get_or_insert_with(|| Early::new(profile, inputs)).name(id, &addresses, inputs);
        let frames = addresses.into_iter().map(|address| Frame::Native { module: id, address });
        self.named.extend(frames.zip(named.into_iter().map(Rc::from)));
        let took = began.elapsed();
        module.rests_until = (took > SLOW).then(|| Instant::now() + took * TIME_SHARE);
    }
}
