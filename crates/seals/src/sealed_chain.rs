use std::sync::Arc;

use toolbound_jose::PublicKey;

use crate::{Error, link::Tip, values};

/// A checked chain with its text, as its holder needs it to sign the next seal.
#[derive(Clone, Debug)]
pub(crate) struct SealedChain {
    pub(crate) tip: Arc<Tip>,
    pub(crate) root: String,
    pub(crate) links: Vec<String>,
    pub(crate) hops: Vec<String>,
}

impl SealedChain {
    pub(crate) fn root(key: &PublicKey) -> Result<Self, Error> {
        let tip = Arc::new(Tip::root(key.clone()));
        Ok(Self { tip, root: values::write_key(key)?, links: Vec::new(), hops: Vec::new() })
    }

    /// The members that a seals object and a delegation file share.
    pub(crate) fn members(&self) -> String {
        format!(r#""root":{},"links":[{}]"#, self.root, self.links.join(","))
    }
}
