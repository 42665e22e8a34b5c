use toolbound_jcs::Digest;

/// Unguessable values: SHA-256 over a secret seed and a counter. It has no `Debug`.
pub(crate) struct Entropy {
    seed: [u8; 32],
    drawn: u64,
}

impl Entropy {
    pub(crate) fn new(seed: [u8; 32]) -> Self {
        Self { seed, drawn: 0 }
    }

    pub(crate) fn token(&mut self) -> Digest {
        self.drawn += 1;
        Digest::of([&self.seed[..], &self.drawn.to_be_bytes()].concat())
    }

    pub(crate) fn nonce(&mut self) -> [u8; 16] {
        let mut nonce = [0; 16];
        nonce.iter_mut().zip(self.token().as_bytes()).for_each(|(to, from)| *to = *from);
        nonce
    }
}
