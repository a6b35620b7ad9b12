//! The actions on a rules file.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use ratewell::Store;
use ratewell::spec::FromText;
use ratewell::text::quoted;
use ratewell_rules::file::{WATCH_EVERY, Watch};
use ratewell_rules::wire::Verb;
use ratewell_rules::{Rules, json};

use crate::connection::Connector;
use crate::error::Error;
use crate::gate::{Head, admit_by_rules};
use crate::handle::{Handle, Pending, Returned};
use crate::process::PerProcess;
use crate::run::run;

const MAX_LOGGED_PLANS: usize = 16;

pub(crate) struct RulesFile {
    connector: Arc<Connector>,
    path: PathBuf,
    /// These rules only load the file. `on_store` shares them, and runs the requests.
    loaded: Rules,
    on_store: PerProcess<Arc<Rules>>,
    /// The watch on the file, and when it was last polled.
    watch: Mutex<(Watch, Instant)>,
    /// The plans that middleware has named and no rule has, as they were logged.
    unknown_plans: Mutex<Vec<String>>,
}

impl RulesFile {
    pub(crate) fn load(connector: Arc<Connector>, path: PathBuf) -> Result<Self, Error> {
        // Servers change their working folder.
        let path = std::path::absolute(&path).unwrap_or(path);
        let watch = Mutex::new((Watch::new(&[&path]), Instant::now()));
        let loaded = Rules::load(&path, Store::memory())?;
        Ok(Self {
            connector,
            path,
            loaded,
            on_store: PerProcess::new(),
            watch,
            unknown_plans: Mutex::default(),
        })
    }

    fn warn_of_unknown_plan(&self, plan: &str) {
        let plan = quoted(plan).to_string();
        let mut logged = self
            .unknown_plans
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if logged.len() < MAX_LOGGED_PLANS && !logged.contains(&plan) {
            tracing::warn!(
                "No rule in {} has the plan {plan}, so its requests get the rules' own limits. If \
                 you mean that, have the plan function give no plan.",
                self.path.display()
            );
            logged.push(plan);
        }
    }

    /// Calls poll the file, with no thread of their own, so that reloading goes on after a fork.
    fn reload_if_changed(&self, rules: &Rules) {
        let (watch, looked_at) = &mut *self.watch.lock().unwrap_or_else(PoisonError::into_inner);
        if looked_at.elapsed() < WATCH_EVERY {
            return;
        }
        *looked_at = Instant::now();
        if watch.has_changed(&[&self.path]) {
            match rules.reload() {
                Ok(()) => tracing::info!("reloaded {}", self.path.display()),
                Err(error) => tracing::warn!("the old rules stay: {error}"),
            }
        }
    }
}

impl Handle for RulesFile {
    fn call(self: Arc<Self>, action: &str, json: &str) -> Result<Pending, Error> {
        let connection = self.connector.connection()?;
        let rules = self
            .on_store
            .get_or_make(|| Ok::<_, Error>(connection.adopt(&self.loaded)))?;
        self.reload_if_changed(&rules);
        Ok(match action {
            "warnings" => Pending::ready(Returned::of_value(rules.warnings())),
            "reload" => Pending::ready(rules.reload().map(|()| Returned::default())?),
            "admit_request" => {
                let request: Head = json::object(json)?;
                connection.run(|connection| async move {
                    if let Some(plan) = &request.plan
                        && !rules.engine().await.rules().has_plan(plan)
                    {
                        self.warn_of_unknown_plan(plan);
                    }
                    admit_by_rules(&connection, &rules, request).await
                })
            }
            _ => {
                let (verb, body) = (
                    Verb::from_text(action).map_err(Error::Invalid)?,
                    json.to_owned(),
                );
                connection.run(move |connection| async move {
                    run(&connection, rules.engine().await, verb, &body).await
                })
            }
        })
    }
}
