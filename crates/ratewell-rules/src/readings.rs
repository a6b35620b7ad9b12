//! The ways in which backends may read one request. A rule applies if any of them matches, and an
//! exception only if all of them do.

use std::borrow::Cow;
use std::cell::OnceCell;

use ratewell::http::is_preflight;
use ratewell::http::{Offered, header_values};
use smallvec::SmallVec;

use crate::parameters::query_values;
use crate::path::{self, Reading, split_target};
use crate::request::{METHOD_OVERRIDES, RequestView};

pub(crate) struct Readings<'a> {
    pub(crate) request: &'a RequestView<'a>,
    /// The path as it was sent.
    pub(crate) path: &'a [u8],
    pub(crate) query: &'a [u8],
    /// The readings of the path. The list is empty if there would be too many.
    pub(crate) paths: SmallVec<[Reading<'a>; 1]>,
    /// Few rules need this field or the next, so each is worked out on first use.
    overrides: OnceCell<Option<Offered<'a>>>,
    is_plainly_spelled: OnceCell<bool>,
}

impl<'a> Readings<'a> {
    #[inline]
    pub(crate) fn of(request: &'a RequestView<'a>) -> Self {
        let (path, query) = split_target(request.target);
        let paths = if path::has_too_many_readings(path) {
            SmallVec::new()
        } else {
            path::readings(path)
        };
        Self {
            request,
            path,
            query,
            paths,
            overrides: OnceCell::new(),
            is_plainly_spelled: OnceCell::new(),
        }
    }

    /// The methods that the request asks to be read as. `None` if there are too many, and then the
    /// method may be any.
    pub(crate) fn method_overrides(&self) -> Option<&[Cow<'a, [u8]>]> {
        let find = || {
            let lines = METHOD_OVERRIDES
                .iter()
                .flat_map(|name| header_values(self.request.headers, name));
            let in_headers = lines.flat_map(|(line, _)| line.split(|byte| *byte == b','));
            let in_headers = in_headers.map(|method| (method.trim_ascii().into(), true));
            Offered::of(in_headers.chain(query_values(self.query, "_method")))
        };
        self.overrides
            .get_or_init(find)
            .as_ref()
            .map(|offered| &offered.values[..])
    }

    /// The method as it was sent, and then its overrides.
    pub(crate) fn methods(&self) -> Option<impl Iterator<Item = &[u8]>> {
        Some(
            [self.request.method]
                .into_iter()
                .chain(self.method_overrides()?.iter().map(|it| &**it)),
        )
    }

    /// No client sends a fragment, and some backends keep it in the path.
    pub(crate) fn is_plainly_spelled(&self) -> bool {
        *self.is_plainly_spelled.get_or_init(|| {
            !self.request.target.contains(&b'#') && path::is_plainly_spelled(self.path)
        })
    }

    /// A preflight with a method override may reach the backend as a real request, and so must not
    /// get a preflight's allowance.
    pub(crate) fn is_preflight(&self) -> bool {
        is_preflight(self.request.method, self.request.headers)
            && self.method_overrides().is_some_and(<[_]>::is_empty)
    }
}
