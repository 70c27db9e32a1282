// Nearest neighbours and k-means over any number of points. Points are rows.
//
// float64 and 32- or 64-bit integer data is held in float64, and all else in float32. Answers are
// those of distances summed in float64, wherever the data lies. NaN or infinity throws InvalidInput
// with the row.
#pragma once

#include <cstdint>

#include "anysize/dense/tensor.hpp"

namespace anysize::dense {

enum class Metric : std::uint8_t {
    euclidean,
    cosine,         ///< 1 - cos; a row of zeros is at 1 from everything.
    inner_product,  ///< The largest comes first.
};

/// Both are queries x k, nearest first. Ties go to the lower index.
struct Neighbours {
    Tensor distances;
    Tensor indices;  ///< int64.
};

Outcome<Neighbours> knn(const Tensor& points, const Tensor& queries, Size k,
                        Metric metric = Metric::euclidean, const Output& output = {},
                        const Options& options = {});

struct KMeansOptions {
    std::optional<std::uint64_t> seed{};  ///< By default 0. It is refused with `init`.
    /// k x d starting centres. By default, greedy k-means++ on the points or, if they are many, on
    /// a weighted sample drawn by k-means||.
    std::optional<Tensor> init{};
    Size iterations = 300;  ///< At most.
    /// It stops once the centres' squared moves sum to no more than this times the mean variance
    /// of a feature.
    double tolerance = 1e-4;
};

struct Clusters {
    Tensor centers;      ///< k x d.
    Tensor labels;       ///< int64: each point's nearest of those centres.
    double inertia = 0;  ///< The sum of the squared distances to them.
    Size iterations = 0;
};

/// Lloyd's algorithm. A cluster that falls empty moves to a point far from every centre.
Outcome<Clusters> kmeans(const Tensor& points, Size k, const KMeansOptions& how = {},
                         const Output& output = {}, const Options& options = {});

}  // namespace anysize::dense
