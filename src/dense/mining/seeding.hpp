// Starting centres for k-means.
//
// Greedy k-means++ needs k passes, so many points are first
// reduced to weighted candidates in a few passes by k-means|| (Bahmani et al., VLDB 2012).
#pragma once

#include <cstdint>

#include "dense/mining/assigner.hpp"
#include "runtime/job/transfer.hpp"

namespace anysize::dense::mining {

/// Whether there are so few points that the greedy start can run on all of them.
bool are_few(const Tensor& points, Size k);

/// The candidates drawn in a round from many points, which the assigner must have room for.
Size candidates_per_round(Size k);

Size most_candidates(Size k);

// Two operations that fill `centres`, a k x d host matrix of the working type.
void seed_from_all(Session& session, const Tensor& points, std::uint64_t seed,
                   const Tensor& centres);
void seed_from_sample(Session& session, Assigner& assigner, std::uint64_t seed,
                      const Tensor& centres);

}  // namespace anysize::dense::mining
