// The arithmetic of a search that both back ends share.
//
// With x and c the rows less a common centre m (for cosine, the unit rows), a reference is better
// the higher its score x · c + bias. The bias is -|c|² / 2 for distances and m · c for products.
#pragma once

#include <cmath>

#include "anysize/dense/mining.hpp"
#include "runtime/complex.hpp"

namespace anysize::dense::mining {

/// Sums over the features of a query q and a reference r, from which their exact key follows.
template <class T>
struct KeySums {
    T main = 0;
    T query = 0;
    T reference = 0;

    template <Metric metric>
    ANYSIZE_HOST_DEVICE void add(T q, T r) {
        if constexpr (metric == Metric::euclidean) {
            main += (q - r) * (q - r);
        } else {
            main += q * r;
        }
        if constexpr (metric == Metric::cosine) {
            query += q * q;
            reference += r * r;
        }
    }

    template <Metric metric>
    [[nodiscard]] ANYSIZE_HOST_DEVICE T key() const {
        if constexpr (metric == Metric::cosine) {
            const T lengths = std::sqrt(query) * std::sqrt(reference);
            const T key = lengths > 0 ? 1 - (main / lengths) : 1;
            return key > 0 ? key : 0;
        }
        return metric == Metric::euclidean ? main : -main;
    }
};

/// What a row is multiplied by before it is centred, given the sum of its squares.
template <class T>
ANYSIZE_HOST_DEVICE T row_factor(Metric metric, T squares) {
    if (metric != Metric::cosine) {
        return 1;
    }
    return squares > 0 ? 1 / std::sqrt(squares) : 0;
}

template <class T>
ANYSIZE_HOST_DEVICE T bias_term(Metric metric, T centre, T centred) {
    return metric == Metric::euclidean ? -centred * centred / 2 : centre * centred;
}

template <class T>
ANYSIZE_HOST_DEVICE T distance_of(Metric metric, T key) {
    if (metric == Metric::euclidean) {
        return std::sqrt(key);
    }
    return metric == Metric::cosine ? key : -key;
}

/// Whether every key of a row with this sum of squares is finite. NaN fails it too.
template <class T>
ANYSIZE_HOST_DEVICE bool is_usable(T squares) {
    return squares < (sizeof(T) == 4 ? T(1e37) : T(1e300));
}

template <class T>
ANYSIZE_HOST_DEVICE bool comes_before(T key, Size index, T other_key, Size other_index) {
    return key < other_key || (key == other_key && index < other_index);
}

template <class F>
decltype(auto) with_metric(Metric metric, const F& f) {
    if (metric == Metric::euclidean) {
        return f.template operator()<Metric::euclidean>();
    }
    if (metric == Metric::cosine) {
        return f.template operator()<Metric::cosine>();
    }
    return f.template operator()<Metric::inner_product>();
}

template <class F>
decltype(auto) with_real(Type type, const F& f) {
    if (type == Type::float32) {
        return f.template operator()<float>();
    }
    return f.template operator()<double>();
}

/// The exact key on the host, in independent lanes that the compiler can vectorise.
template <Metric metric, class T>
T exact_key(const T* query, const T* reference, Size features) {
    constexpr int lanes = 16;
    T main[lanes] = {};
    T left[lanes] = {};
    T right[lanes] = {};
    Size i = 0;
    for (; i + lanes <= features; i += lanes) {
        for (int lane = 0; lane < lanes; ++lane) {
            KeySums<T> own{main[lane], left[lane], right[lane]};
            own.template add<metric>(query[i + lane], reference[i + lane]);
            main[lane] = own.main;
            left[lane] = own.query;
            right[lane] = own.reference;
        }
    }
    KeySums<T> sums;
    for (int lane = 0; i > 0 && lane < lanes; ++lane) {
        sums = {sums.main + main[lane], sums.query + left[lane], sums.reference + right[lane]};
    }
    for (; i < features; ++i) {
        sums.template add<metric>(query[i], reference[i]);
    }
    return sums.template key<metric>();
}

}  // namespace anysize::dense::mining
