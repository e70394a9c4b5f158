//! What the studies' commands share: options, progress, and how the answer is shown.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use indicatif::ProgressBar;

use super::{
    ExitStatus,
    options::Lab,
    output::{note, print, print_json},
    progress::spinner,
};
use crate::{
    experiment::{
        Observer, Prepared, Shard, Signals,
        study::{Answer, Audience, Left, Question, Setting, Study},
    },
    history::Event,
    judge::{Summary, Verdict, words},
    report::{PAGE_FILE, one_line, terminal},
};

#[derive(clap::Args)]
pub struct Common {
    /// Keep every run here; the same command carries on in it [default: results/NAME-COMMAND/TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    pub lab: Lab,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

/// A line for each run, and on a terminal a live line for the one under way.
struct Progress {
    live: ProgressBar,
    current: String,
    runs: usize,
}

impl Common {
    pub fn ask(
        &self,
        base: Prepared,
        question: Question,
        shard: Option<Shard>,
        work: impl FnOnce(&mut Study<'_>) -> Result<Answer>,
    ) -> Result<ExitStatus> {
        let target = self.lab.target()?;
        let signals = Signals::catch()?;
        let mut audience = Progress { live: spinner(), current: String::new(), runs: 0 };
        let live = audience.live.clone();
        let setting = Setting {
            target: &target,
            out: self.out.as_deref(),
            shard,
            signals: &signals,
            audience: &mut audience,
        };
        let mut study = Study::open(base, question, setting)?;
        live.suspend(|| note(&format!("the runs go to {}", study.folder().display())));
        let answer = work(&mut study);
        live.finish_and_clear();
        let answer = answer?;
        show(&answer, study.folder(), self.json)?;
        if !answer.complete {
            note("the same command carries on from here");
        }
        Ok(ExitStatus::from(answer.verdict).or_signal(signals.received()))
    }
}

pub fn show(answer: &Answer, folder: &Path, json: bool) -> Result<()> {
    if json {
        print_json(&answer.json)
    } else {
        print(&format!("\n{}report: {}\n", answer.page.text(), folder.join(PAGE_FILE).display()))
    }
}

fn roughly(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..90 => format!("{} s", seconds.next_multiple_of(5)),
        seconds @ ..7200 => format!("{} min", seconds.div_ceil(60)),
        seconds => format!("{:.1} h", seconds as f64 / 3600.0),
    }
}

impl Audience for Progress {
    fn begins(&mut self, title: &str, left: Left) {
        let runs = words::count(left.runs, "run");
        self.turns_to(&format!("{title} (about {} and {runs} left)", roughly(left.time)));
        if self.live.is_hidden() {
            note(&format!("{:>4} {:<12} {}", self.runs + 1, "running", self.current));
        }
    }

    fn ends(&mut self, title: &str, summary: &Summary, earlier: bool) {
        self.runs += 1;
        let why = Some(summary.why()).filter(|why| !why.is_empty()).map(|why| format!(" · {why}"));
        let text =
            format!("{title}{}{}", if earlier { " (done earlier)" } else { "" }, why.unwrap_or_default());
        self.tell(self.runs, &summary.verdict.to_string(), summary.verdict, &text);
    }

    fn tell(&mut self, number: usize, word: &str, verdict: Verdict, text: &str) {
        let word = terminal::coloured(format!("{word:<12}"), verdict).for_stderr();
        self.say(&format!("{number:>4} {word} {}", one_line(text)));
    }

    fn turns_to(&mut self, text: &str) {
        self.current = one_line(text);
        self.live.set_message(self.current.clone());
    }
}

impl Observer for Progress {
    fn event(&mut self, event: &Event) {
        match event {
            Event::Stage { text, .. } | Event::Fault { text, .. } => self.doing(text),
            Event::Trial { phase, .. } => self.doing(&format!("phase {}", phase + 1)),
            _ => {}
        }
    }

    fn say(&mut self, line: &str) {
        self.live.suspend(|| note(line));
    }

    fn doing(&mut self, text: &str) {
        self.live.set_message(format!("{} · {}", self.current, one_line(text)));
    }
}
