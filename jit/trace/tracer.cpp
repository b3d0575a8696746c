#include "jit/trace/tracer.hpp"

#include <algorithm>
#include <atomic>

#include "jit/ir/build_ssa.hpp"
#include "jit/ir/verifier.hpp"
#include "jit/trace/lost_numbers.hpp"

namespace pto::jit {
namespace {

constexpr std::int64_t kMaxTileElements = std::int64_t{1} << 24;
constexpr std::int64_t kMaxStep = std::int64_t{1} << 24;
constexpr std::size_t kMaxOperations = 20'000;
constexpr std::size_t kMaxNesting = 32;

thread_local Tracer* active_tracer = nullptr;
std::atomic<std::uint32_t> traces_started = 0;

Declarations declarations_of(std::shared_ptr<const Signature> signature) {
  Declarations declarations;
  declarations.words.resize(signature->word_count);
  for (const Parameter& parameter : signature->parameters)
    declarations.tensors.push_back({parameter.dtype});
  declarations.signature = std::move(signature);
  return declarations;
}

std::string where(const Site& site) {
  return fmt::format("{}:{}", site.file != nullptr ? site.file : "?", site.line);
}

}  // namespace

Program trace(std::shared_ptr<const Signature> signature, detail::KernelBody& body,
              const Site& site) {
  Tracer tracer{std::move(signature)};
  body.trace(site);
  Program program = build_ssa(tracer.finish());
  verify(program, "tracing");
  refuse_lost_numbers(program);
  return program;
}

Tracer::Tracer(std::shared_ptr<const Signature> signature)
    : signature_(std::move(signature)),
      builder_(declarations_of(signature_), Folding::Off),
      id_(++traces_started),
      outer_(std::exchange(active_tracer, this)),
      scopes_(1),
      open_scopes_{0} {}

Tracer::~Tracer() { active_tracer = outer_; }

Tracer* Tracer::current() noexcept { return active_tracer; }

Tracer& Tracer::at(const Site& site) {
  Tracer* tracer = active_tracer;
  if (tracer == nullptr)
    jit::fail({}, site, "tiles and scalars exist only inside a kernel, while it is traced");
  tracer->require_intact();
  // An operation that cannot learn its own line shares the last one seen.
  if (site.file != nullptr)
    tracer->site_ = site;
  else
    tracer->site_.operation = site.operation;
  tracer->builder_.set_site(tracer->site_);
  tracer->count_operations();
  return *tracer;
}

void Tracer::count_operations() {
  for (; counted_nodes_ < builder_.node_count(); ++counted_nodes_)
    if (const Op op = builder_.node(counted_nodes_)->op;
        op != Op::Get && op != Op::Set && op != Op::Constant)
      ++operations_;
  // Copies between variables are free, but a runaway loop of them must end too.
  if (operations_ > kMaxOperations || counted_nodes_ > 16 * kMaxOperations)
    fail(
        "a kernel has at most {} operations, and a C++ loop records its body once for each trip; "
        "loop with range, which records it once",
        kMaxOperations);
}

void Tracer::require_intact() const {
  if (abandoned_)
    jit::fail(signature_->kernel, *abandoned_,
              "break, return or an exception left this body, which is traced once for all its "
              "runs; guard the rest of the body with when()");
  if (dropped_)
    jit::fail(
        signature_->kernel, dropped_->loop,
        "the variable declared at {} is read in this loop and then destroyed, so the next "
        "trip has no value for it; assign to it, and do not replace, grow or shrink what holds it",
        where(dropped_->declared));
}

void Tracer::require_ours(std::uint32_t trace) const {
  if (trace != id_)
    fail("this value belongs to another kernel; pass data between kernels in tensors");
}

void Tracer::require_open(const Declared& origin) const {
  const Scope& scope = scopes_[origin.scope];
  if (!scope.open)
    fail(
        "a value made at {} has escaped the {} at {}; declare a Tile or Scalar before it and "
        "assign to that",
        where(origin.site), scope.site.operation, where(scope.site));
}

detail::ValueId Tracer::handle(Value value) {
  values_.emplace_back(value, Declared{open_scopes_[value->depth], site_});
  return {id_, static_cast<std::uint32_t>(values_.size() - 1)};
}

Value Tracer::resolve(detail::ValueId value) const {
  require_ours(value.trace);
  require_open(values_[value.index].second);
  return values_[value.index].first;
}

const Parameter& Tracer::resolve(const detail::TensorId& tensor) const {
  require_ours(tensor.trace);
  return signature_->parameters[tensor.parameter];
}

void Tracer::fix_size(const Extent& extent, std::int64_t number) {
  const std::string_view name = extent.name.view();
  if (number < 1) fail("{} must be at least 1, not {}", name, number);
  const std::int64_t fixed = fixed_sizes_.emplace(name, number).first->second;
  if (fixed != number)
    fail("{} is already {} in this kernel, so it cannot be {}", name, fixed, number);
}

Size Tracer::resolve(const Extent& extent) const {
  if (extent.is_fixed_dim()) {
    const auto found = fixed_sizes_.find(extent.name.view());
    if (found == fixed_sizes_.end())
      fail("the FixedDim {} has no size yet; call fix_size before using it", extent.name.view());
    return Size{found->second};
  }
  const std::optional<Size> size = signature_->find(extent);
  if (!size)
    fail("no tensor parameter has the extent {}, so no launch can bind it", extent.name.view());
  return *size;
}

PerAxis<std::int32_t> Tracer::steps_of(const detail::TileLimits& limits) const {
  for (const std::int64_t step : {limits.row_step, limits.col_step})
    if (step == 0 || step < -kMaxStep || step > kMaxStep)
      fail("a step is from 1 to {0}, or from -1 to -{0}, not {1}", kMaxStep, step);
  return {static_cast<std::int32_t>(limits.row_step), static_cast<std::int32_t>(limits.col_step)};
}

Shape Tracer::tile_shape(Size rows, Size cols) const {
  if (std::max<std::int64_t>(rows.number, 1) >
      kMaxTileElements / std::max<std::int64_t>(cols.number, 1))
    fail(
        "a tile of {} is held whole and may have at most {} elements; name an extent with a Dim "
        "to let the compiler stream it",
        signature_->to_string(Shape{rows, cols}), kMaxTileElements);
  return {rows, cols};
}

detail::VariableId Tracer::declare(const Type& type) {
  variables_.push_back({{open_scopes_.back(), site_}});
  return {id_, static_cast<std::uint32_t>(builder_.add_variable(type))};
}

Value Tracer::get(detail::VariableId variable) {
  require_ours(variable.trace);
  require_open(variables_[variable.index]);
  variables_[variable.index].scopes_at_last_read = std::ssize(scopes_);
  return builder_.get(static_cast<int>(variable.index));
}

void Tracer::set(detail::VariableId variable, Value value) {
  require_ours(variable.trace);
  const Declared& origin = variables_[variable.index];
  require_open(origin);
  if (scopes_[open_scopes_.back()].in_grid && !scopes_[origin.scope].in_grid)
    fail(
        "the variable declared at {} would be carried across a grid, whose iterations are "
        "independent; use range, or grid_sum or atomic_add into a tensor",
        where(origin.site));
  for (const int scope : open_scopes_)
    if (scopes_[scope].owner == Op::WithJvp && scope > origin.scope)
      fail("the rule assigns to the variable declared at {}; it may only return a tangent",
           where(origin.site));
  vacant_.erase(variable.index);
  builder_.set(static_cast<int>(variable.index), value);
}

bool Tracer::is_carried(detail::VariableId variable) const {
  if (variable.trace != id_) return false;
  const int home = variables_[variable.index].scope;
  return std::ranges::any_of(
      open_scopes_, [&](int scope) { return scope > home && scopes_[scope].owner != Op::Grid; });
}

void Tracer::retire(detail::VariableId variable) {
  if (variable.trace != id_) return;
  const DeclaredVariable& gone = variables_[variable.index];
  for (const int scope : open_scopes_)
    if (scopes_[scope].owner == Op::For && scope > gone.scope && scope < gone.scopes_at_last_read)
      vacant_[variable.index] = scope;
}

Value Tracer::presence(int tensor) {
  const Parameter& parameter = signature_->parameters[tensor];
  return parameter.is_optional ? builder_.argument(parameter.presence_word(), DType::Bool)
                               : builder_.integer(1, DType::Bool);
}

void Tracer::note_access(Op op, int tensor) {
  if (signature_->parameters[tensor].is_optional)
    builder_.check(
        presence(tensor),
        fmt::format("argument {} is absent; use it only inside when(present(...))", tensor + 1),
        {});
  if (!writes_tensor(op)) return;
  for (const Node& owner : owners_)
    if (is_derivative(owner.op) || owner.op == Op::WithJvp)
      fail(
          "the function given to {} at {} may not write to a tensor; return the value, and store "
          "it afterwards",
          owner.site.operation, where(owner.site));
  if (op == Op::GridReduce && grid_counters().empty())
    fail("this combines the iterations of a grid, and is not inside one; use store");
  builder_.declarations().tensors[tensor].written = true;
  if (!scopes_[open_scopes_.back()].in_grid) store_outside_grid_ = site_;
  require_no_store_outside_grid();
}

void Tracer::trace_combiner(const std::function<void()>& body) {
  const Site caller = site_;
  const auto first_node = static_cast<std::uint32_t>(builder_.node_count());
  const auto first_variable = std::ssize(variables_);
  body();
  for (std::uint32_t id = first_node; id < builder_.node_count(); ++id) {
    const Value node = builder_.node(id);
    if (node->op == Op::Set && node->index() < first_variable)
      jit::fail(signature_->kernel, caller,
                "the combiner assigns to the variable declared at {}; it may only return values",
                where(variables_[node->index()].site));
    const bool computes = is_elementwise(node->op) || node->op == Op::Constant ||
                          node->op == Op::Argument || node->op == Op::Get || node->op == Op::Set;
    if (!computes || !node->is_scalar())
      jit::fail(signature_->kernel, caller,
                "a combiner is arithmetic on scalars, but it has {} at {}; choose with where, "
                "cast integers to one type, and do the rest before the scan",
                node->site.operation, where(node->site));
  }
  at(caller);
}

void Tracer::require_no_store_outside_grid() const {
  if (grid_ && store_outside_grid_)
    jit::fail(signature_->kernel, *store_outside_grid_,
              "a kernel with a grid writes only inside it, and this is outside the grid at {}",
              where(*grid_));
}

void Tracer::open(Node owner) {
  owner.site = site_;
  if (owners_.size() == kMaxNesting)
    fail("loops and branches nest at most {} deep, and the outermost of these is at {}",
         kMaxNesting, where(owners_.front().site));
  if (owner.op == Op::Grid) {
    if (grid_)
      fail("a kernel has at most one grid, and there is one at {}; use range here", where(*grid_));
    if (!owners_.empty())
      fail("a grid must be at the top level, not inside the {} at {}",
           owners_.back().site.operation, where(owners_.back().site));
    grid_ = site_;
    require_no_store_outside_grid();
  }
  enter(owners_.emplace_back(std::move(owner)));
}

Value Tracer::add_counter(Value start, Value stop, Value step) {
  const Value counter = builder_.add_counter(start, stop, step);
  if (owners_.back().op == Op::Grid) grid_counters_.push_back(counter);
  return counter;
}

std::span<const Value> Tracer::grid_counters() const {
  return scopes_[open_scopes_.back()].in_grid ? grid_counters_ : std::span<const Value>{};
}

void Tracer::enter(const Node& owner) {
  const bool in_grid = owner.op == Op::Grid || scopes_[open_scopes_.back()].in_grid;
  open_scopes_.push_back(static_cast<int>(scopes_.size()));
  scopes_.push_back({owner.site, true, in_grid, owner.op});
  builder_.open_region();
}

void Tracer::leave(std::vector<Value> yields) {
  for (const auto& [variable, scope] : vacant_)
    if (scope == open_scopes_.back() && !dropped_)
      dropped_ = {variables_[variable].site, scopes_[scope].site};
  scopes_[open_scopes_.back()].open = false;
  open_scopes_.pop_back();
  owners_.back().regions.push_back(builder_.close_region(std::move(yields)));
}

void Tracer::open_next_arm() {
  leave();
  enter(owners_.back());
}

Value Tracer::close(std::vector<Value> yields) {
  leave(std::move(yields));
  const Value added = builder_.add(std::move(owners_.back()));
  owners_.pop_back();
  return added;
}

Program Tracer::finish() {
  if (!owners_.empty()) abandon(owners_.back().site);
  require_intact();
  return builder_.finish();
}

}  // namespace pto::jit
