// Spike sorting: from extracellular voltages to the spike times of each neuron.
#pragma once

#include "anysize/spikes/recording.hpp"
#include "anysize/spikes/sort.hpp"
