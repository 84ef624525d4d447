#undef TORCH_ASSERT_ONLY_METHOD_OPERATORS  // These headers include every operator.
#define USE_C10D_GLOO

#include "unseen/core/gloo.h"

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "unseen/core/format.h"
#include "unseen/core/text.h"

namespace unseen {
namespace {

using Tensors = std::vector<at::Tensor>;

constexpr std::chrono::seconds longest_arrival{180};

std::future<void> future_of(const c10::intrusive_ptr<c10d::Work>& work) {
  const auto promise = std::make_shared<std::promise<void>>();
  std::future<void> future = promise->get_future();
  work->getFuture()->addCallback([promise](c10::ivalue::Future& done) {
    done.hasError() ? promise->set_exception(done.exception_ptr()) : promise->set_value();
  });
  return future;
}

}  // namespace

struct GlooGroup::Backend {
  c10::intrusive_ptr<c10d::ProcessGroupGloo> group;
  std::chrono::milliseconds patience;
};

std::pair<GlooGroup, GlooGroup> GlooGroup::connect(const Launch& launch, std::chrono::seconds patience) {
  c10d::TCPStoreOptions options;
  options.port = launch.port;
  options.isServer = launch.hosts_meeting;
  options.waitWorkers = false;
  options.timeout = longest_arrival;
  options.multiTenant = true;  // In Python, torch.distributed may be listening there already.
  const auto store = c10::make_intrusive<c10d::TCPStore>(launch.host, options);

  // torchrun's store outlives a command and a restart, so each meeting needs keys of its own.
  const std::string attempt = "unseen/" + environment("TORCHELASTIC_RESTART_COUNT").value_or("0");
  const int64_t meeting = store->add(sformat("{}/meetings of {}", attempt, launch.rank), 1);
  const auto open = [&](const char* name, std::chrono::milliseconds timeout) {
    GlooGroup opened;
    opened.backend_ = std::make_shared<Backend>(
        c10::make_intrusive<c10d::ProcessGroupGloo>(
            c10::make_intrusive<c10d::PrefixStore>(sformat("{}/{}/{}", attempt, meeting, name), store),
            static_cast<int>(launch.rank), static_cast<int>(launch.size),
            c10d::ProcessGroupGloo::Options::create_default(longest_arrival)),
        timeout);
    return opened;
  };
  const GlooGroup patient = open("work", std::chrono::weeks(2));
  return {patient, open("pulse", patience)};
}

std::future<void> GlooGroup::sum(const at::Tensor& tensor) const {
  Tensors tensors = {tensor};
  c10d::AllreduceOptions options;
  options.timeout = backend_->patience;
  return future_of(backend_->group->allreduce(tensors, options));
}

std::future<void> GlooGroup::broadcast(const at::Tensor& tensor, int64_t from) const {
  Tensors tensors = {tensor};
  c10d::BroadcastOptions options;
  options.rootRank = from;
  options.timeout = backend_->patience;
  return future_of(backend_->group->broadcast(tensors, options));
}

std::future<void> GlooGroup::gather(const at::Tensor& own, const Tensors& all) const {
  Tensors inputs = {own};
  std::vector<Tensors> outputs = {all};
  c10d::AllgatherOptions options;
  options.timeout = backend_->patience;
  return future_of(backend_->group->allgather(outputs, inputs, options));
}

}  // namespace unseen
