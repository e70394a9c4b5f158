//! What a run has to say in words.

use indexmap::IndexSet;

use super::Run;

/// Of one kind of event, no more than this many are spelt out.
pub const FEW: usize = 3;

#[derive(Default)]
pub struct Notes {
    /// Findings that concern the whole run, and come first.
    pub grave: Vec<String>,
    /// Findings without their full stop, each with its phase.
    pub in_phase: Vec<(usize, String)>,
    /// Findings that are no trouble, and come last.
    pub asides: Vec<String>,
    /// Why the run cannot pass, whatever its checks say.
    pub doubts: IndexSet<String>,
    pub caveats: IndexSet<String>,
}

impl Notes {
    pub fn for_each_phase(&mut self, run: &Run, finding: impl Fn(usize) -> Option<String>) {
        self.in_phase.extend(run.phases().filter_map(|phase| Some((phase, finding(phase)?))));
    }

    /// The gravest first.
    pub fn findings(&self, run: &Run) -> Vec<String> {
        let mut in_phase = self.in_phase.clone();
        in_phase.sort_by_key(|(phase, _)| *phase);
        let in_phase =
            in_phase.into_iter().map(|(phase, text)| format!("{text} (in `{}`).", run.phase_name(phase)));
        self.grave.iter().cloned().chain(in_phase).chain(self.asides.iter().cloned()).collect()
    }
}
