//! The 128-bit content hash that names modules and chunks of memory.
//!
//! Captures store it, so it must never change. It finds equal content and accidental damage at
//! the speed of memory; it does not resist an adversary.

const ODD_A: u64 = 0x9e37_79b9_7f4a_7c15;
const ODD_B: u64 = 0xd6e8_feb8_6659_fd93;

/// A bijection in which every input bit reaches every output bit.
fn scramble(mut value: u64) -> u64 {
    value = (value ^ value >> 32).wrapping_mul(ODD_B);
    value = (value ^ value >> 29).wrapping_mul(ODD_A);
    value ^ value >> 32
}

pub fn digest(bytes: &[u8]) -> u128 {
    let mut lanes: [u64; 8] = std::array::from_fn(|lane| scramble(lane as u64 + 1));
    let (stripes, tail) = bytes.as_chunks::<64>();
    let mut padded_tail = [0; 64];
    padded_tail[..tail.len()].copy_from_slice(tail);
    for stripe in stripes.iter().chain([&padded_tail]) {
        for (lane, word) in lanes.iter_mut().zip(stripe.as_chunks::<8>().0) {
            *lane = scramble(*lane ^ u64::from_le_bytes(*word));
        }
    }
    let fold =
        |seed: u64| lanes.iter().fold(scramble(seed ^ bytes.len() as u64), |sum, lane| scramble(sum ^ lane));
    u128::from(fold(ODD_A)) << 64 | u128::from(fold(ODD_B))
}

#[cfg(test)]
mod tests {
    use super::digest;
    use std::collections::HashSet;

    #[test]
    fn stored_digests_stay_valid() {
        assert_eq!(format!("{:032x}", digest(b"regtune")), "2d51813fa8e88892acbcbd6ab0dee263");
    }

    #[test]
    fn every_length_and_every_pair_of_sign_flips_is_told_apart() {
        let mut seen: HashSet<u128> = (0..=256).map(|length| digest(&vec![0; length])).collect();
        let mut inputs = 257;
        for first in 0..256 {
            for second in 0..first {
                let mut bytes = [0; 256];
                bytes[first] = 0x80;
                bytes[second] = 0x80;
                seen.insert(digest(&bytes));
                inputs += 1;
            }
        }
        assert_eq!(seen.len(), inputs);
    }
}
