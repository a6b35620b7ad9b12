//! What each process that has rules tells the others on its Redis. Servers and programs that embed
//! the rules report alike, and a server or the command line adds the reports up.

mod history;
mod member;
mod report;

use std::sync::Arc;

use parking_lot::Mutex;
use ratewell::digest::hex_digest;
use ratewell::shared::Poster;

use self::history::Histories;
pub use self::history::{Point, STEP_MS};
pub use self::member::{Member, Reload};
pub use self::report::{Counts, Report, ReportedKey, RuleReport, Server};

/// Makes one member's reports.
pub struct Reporter {
    member: Arc<dyn Member>,
    /// The host's name, and what tells this process from the others there.
    name: String,
    started_at: jiff::Timestamp,
    histories: Mutex<Histories>,
}

impl Reporter {
    /// `place` follows the host's name, as a server's `:8080` does.
    pub fn new(member: Arc<dyn Member>, place: &str) -> Arc<Self> {
        Arc::new(Self {
            member,
            name: format!("{}{place}", gethostname::gethostname().to_string_lossy()),
            started_at: jiff::Timestamp::now(),
            histories: Mutex::default(),
        })
    }

    /// What names this member's report in Redis.
    pub fn id(&self) -> String {
        let unique = format!("{} {} {}", self.name, std::process::id(), self.started_at);
        hex_digest(unique.as_bytes(), 8)
    }

    /// Keeps the report in the store, until the result is dropped.
    pub fn keep_posting(self: &Arc<Self>) -> Poster {
        let reporter = self.clone();
        Poster::start(self.member.engine().store(), &self.id(), move || {
            serde_json::json!(reporter.report()).to_string()
        })
    }

    /// Adds the latest counts to the charts. Each report does so too.
    pub fn sample(&self) {
        self.histories.lock().sample(&*self.member);
    }

    /// The member's report as of now.
    pub fn report(&self) -> Report {
        self.sample();
        let histories = self.histories.lock();
        Report::of(&*self.member, &self.name, self.started_at, &histories)
    }
}
