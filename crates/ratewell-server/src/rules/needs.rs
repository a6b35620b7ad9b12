//! What a rule reads from a request, beyond its client. A log may not have it.

use std::fmt;

use http::HeaderName;
use http::header::COOKIE;

use super::{Part, Rule};

#[derive(PartialEq)]
pub(crate) enum Need {
    Method,
    Host,
    Path,
    Header(HeaderName),
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Method => write!(f, "the method"),
            Self::Host => write!(f, "the host"),
            Self::Path => write!(f, "the path and query"),
            Self::Header(name) => write!(f, "the header {name}"),
        }
    }
}

impl Rule {
    pub(crate) fn needs(&self) -> Vec<Need> {
        let conditions = &self.conditions;
        let matched = [
            (Need::Method, conditions.methods.len()),
            (Need::Host, conditions.hosts.len()),
            (Need::Path, conditions.paths.len()),
        ];
        let matched = matched.into_iter().filter(|(_, values)| *values > 0).map(|(need, _)| need);
        let mut needs: Vec<_> =
            matched.chain(conditions.headers.iter().map(|(name, _)| Need::Header(name.clone()))).collect();
        for part in &self.keying.parts {
            let need = match part {
                Part::Ip => continue,
                Part::Method => Need::Method,
                Part::Host => Need::Host,
                Part::Path | Part::Query(_) | Part::Param(_) => Need::Path,
                Part::Header(name) => Need::Header(name.clone()),
                Part::Cookie(_) => Need::Header(COOKIE),
            };
            needs.extend((!needs.contains(&need)).then_some(need));
        }
        needs
    }
}
