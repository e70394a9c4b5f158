//! How the command line hears of a run that is under way.

use super::Event;

pub trait Observer {
    fn event(&mut self, event: &Event);

    /// A line to keep, about something outside the history.
    fn say(&mut self, line: &str);

    /// What is under way, for a live line.
    fn doing(&mut self, text: &str);

    fn stopping(&mut self) {
        self.say("stopping: healing, then judging what there is (again to stop at once)");
    }
}
