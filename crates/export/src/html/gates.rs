//! A timeline's nested spans in the shape of calls, so that the page's views serve them too.

use super::data::{self, Data, Name};
use super::{Rows, nodes};
use crate::calls::Node;
use crate::flamegraph::colour;
use scoville_profile::Numbered;
use scoville_report::Amount;
use scoville_timeline::{Interval, Kind, Timeline, nesting};

pub fn describe(timeline: &Timeline, rows: &mut Rows, measure: &str) -> Data {
    let (mut nodes, mut kinds) = (Numbered::default(), vec![Kind::Plain; timeline.names.len()]);
    for (thread, lane) in (0..).zip(&timeline.lanes) {
        let mut open = Vec::<Interval>::new();
        let as_call = |span: &Interval| {
            while open.pop_if(|outer| outer.end <= span.start).is_some() {}
            kinds[span.name as usize] = span.kind;
            let name = nodes.id(Node { parent: open.last().map(|outer| outer.name), place: span.name });
            // A plain span takes the state around it. libvips has no use for `Ready`, so that stands for none.
            let kind =
                if span.kind == Kind::Plain { open.last().map_or(Kind::Ready, |outer| outer.kind) } else { span.kind };
            open.push(Interval { name, kind, ..*span });
            Interval { name, kind, ..*span }
        };
        for part in nesting::states(&lane.spans.iter().map(as_call).collect::<Vec<_>>()) {
            rows.add(
                thread,
                part.kind as u32,
                part.name,
                [part.start, part.end],
                Amount { weight: part.length(), samples: 0 },
            );
        }
    }
    let function = |(name, kind): (&String, &Kind)| {
        let colour = match kind {
            Kind::Work => "#8ecbf0",
            Kind::Wait => "#f4b860",
            _ => colour(""),
        };
        data::ProgramFunction { name: Name::of(name), language: kind.name().to_owned(), colour, ..Default::default() }
    };
    let opening = data::Start { measure: measure.into(), measure_of_a_thread: measure.into(), ..Default::default() };
    let measure = |name: &str, says: &str, kinds: &[Kind]| data::Measure {
        name: name.to_owned(),
        says: says.to_owned(),
        unit: "time",
        kinds: kinds.iter().map(|&kind| kind as u32).collect(),
        findings: data::Finding::all_of(&timeline.findings),
        ..data::Measure::default()
    };
    let (nodes, numbers) = nodes::depth_first(&nodes.items);
    Data {
        about: format!("libvips profile, {} events", timeline.events),
        opening,
        measures: vec![
            measure("work", "of work", &[Kind::Work]),
            measure("wait", "of waiting", &[Kind::Wait]),
            measure("wall", "inside gates", &Kind::ALL),
        ],
        functions: timeline.names.iter().zip(&kinds).map(function).collect(),
        places: (0..timeline.names.len() as u32)
            .map(|function| data::Place { function, ..Default::default() })
            .collect(),
        nodes,
        stacks: data::Stacks { node: numbers.clone(), mine: numbers, ..data::Stacks::default() },
        ..Data::default()
    }
}
