//! What a rule reads from a request, beyond its client. A log may not have it.

use std::fmt;

use http::HeaderName;
use http::header::COOKIE;

use super::{Conditions, Part, Rule};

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
    fn matched_on(&self) -> impl Iterator<Item = Need> {
        let Conditions { methods, hosts, paths, headers, .. } = &self.conditions;
        let fields = [(Need::Method, methods.len()), (Need::Host, hosts.len()), (Need::Path, paths.len())];
        let fields = fields.into_iter().filter(|(_, values)| *values > 0).map(|(need, _)| need);
        fields.chain(headers.iter().map(|(name, _)| Need::Header(name.clone())))
    }

    pub(crate) fn matches_on(&self, need: &Need) -> bool {
        self.matched_on().any(|own| own == *need)
    }

    pub(crate) fn needs(&self) -> Vec<Need> {
        let mut needs: Vec<_> = self.matched_on().collect();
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
