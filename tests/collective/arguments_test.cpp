#include "support/conformance.hpp"

namespace tutti::test {
namespace {

using Sizes = std::vector<std::size_t>;

void expect_refusal(tutti_status status, const char* words) {
  expect_status(status, TUTTI_INVALID_ARGUMENT, {words});
}

// Only rank 0 misbehaves, so a refused call must leave no trace in the order of calls.
void misbehave(const std::function<void(const Comm&, tutti_comm*, Word*, Word*)>& body) {
  on_ranks(2, [&](Comm& comm) {
    Words in = words_of(0, 64);
    Words out = in;
    if (comm.rank() == 0) body(comm, comm.get(), in.data(), out.data());
    EXPECT_TRUE(same(in, words_of(0, 64)) && same(out, in));
    expect_usable(comm);
  });
}

TEST(Arguments, OfCollectivesAreChecked) {
  misbehave([](const Comm&, tutti_comm* comm, Word* in, Word* out) {
    expect_refusal(tutti_all_reduce(nullptr, in, out, 4, TUTTI_U32, TUTTI_SUM),
                   "tutti_all_reduce: `comm` is NULL");
    expect_refusal(tutti_all_reduce(comm, nullptr, out, 4, TUTTI_U32, TUTTI_SUM), "`in` is NULL");
    expect_refusal(tutti_reduce(comm, in, nullptr, 4, TUTTI_U32, TUTTI_SUM, 0), "`out` is NULL");
    expect_refusal(tutti_all_reduce(comm, in, out, 4, static_cast<tutti_type>(99), TUTTI_SUM), "type 99");
    expect_refusal(tutti_all_reduce(comm, in, out, 4, TUTTI_U32, static_cast<tutti_op>(8)), "operator 8");
    expect_refusal(tutti_all_reduce(comm, in, out, 4, TUTTI_F32, TUTTI_XOR), "integer type");
    expect_refusal(tutti_all_reduce(comm, in, out, SIZE_MAX, TUTTI_U32, TUTTI_SUM), "negative");
    expect_refusal(tutti_all_gather(comm, in, out, std::size_t{1} << 62, TUTTI_U32), "128 TiB");
    expect_refusal(tutti_all_reduce(comm, reinterpret_cast<char*>(in) + 1, out, 4, TUTTI_U32, TUTTI_SUM),
                   "not aligned");
    for (const int root : {-1, 2})
      expect_refusal(tutti_broadcast(comm, in, out, 4, TUTTI_U32, root), "must be 0 to 1");
    expect_refusal(tutti_all_reduce(comm, in, in + 1, 4, TUTTI_U32, TUTTI_SUM), "the same pointer");
    expect_refusal(tutti_all_gather(comm, out + 4, out, 4, TUTTI_U32), "this rank's block of `out`");
    expect_refusal(tutti_barrier_async(comm, nullptr, nullptr), "`stream` is NULL");
  });
}

TEST(Arguments, OfUnevenFormsAreChecked) {
  misbehave([](const Comm&, tutti_comm* comm, Word* in, Word* out) {
    const Sizes counts{2, 2};
    const Sizes clashing{0, 1};
    const Sizes negative{2, SIZE_MAX};
    expect_refusal(tutti_all_gather_v(comm, in, out, nullptr, nullptr, TUTTI_U32), "counts are NULL");
    expect_refusal(tutti_scatter_v(comm, in, nullptr, nullptr, out, 2, TUTTI_U32, 0), "counts are NULL");
    expect_refusal(tutti_all_to_all_matrix(comm, in, out, nullptr, TUTTI_U32), "each pair");
    expect_refusal(tutti_all_gather_v(comm, in, out, counts.data(), clashing.data(), TUTTI_U32),
                   "blocks 0 and 1 overlap");
    expect_refusal(tutti_all_gather_v(comm, in, out, negative.data(), nullptr, TUTTI_U32), "negative");
    expect_refusal(tutti_all_gather_v(comm, in, out, counts.data(), negative.data(), TUTTI_U32), "negative");
    expect_refusal(tutti_all_gather_v(comm, out + 2, out, counts.data(), nullptr, TUTTI_U32), "overlap");
    expect_refusal(tutti_gather_v(comm, in, 3, out, counts.data(), nullptr, TUTTI_U32, 0), "to itself");
  });
}

TEST(Arguments, OfMessagesAreChecked) {
  misbehave([](const Comm&, tutti_comm* comm, Word* in, Word* out) {
    expect_refusal(tutti_send(comm, in, 1, TUTTI_U32, TUTTI_ANY_SOURCE, 0), "the peer is -1");
    expect_refusal(tutti_recv(comm, out, 1, TUTTI_U32, 2, 0, nullptr), "the peer is 2");
    expect_refusal(tutti_send(comm, in, 1, TUTTI_U32, 1, -1), "the tag");
    expect_refusal(tutti_send(comm, nullptr, 1, TUTTI_U32, 1, 0), "NULL");
  });
}

TEST(Arguments, NeedALiveOperatorOfTheRightTypeAndCommunicator) {
  misbehave([](const Comm& wrapper, tutti_comm* comm, Word* in, Word* out) {
    const Comm other(create_id(), 0, 1);
    const PremulSum foreign(other, Word{2});
    expect_refusal(tutti_all_reduce(comm, in, out, 1, TUTTI_U32, foreign), "created on this communicator");
    expect_refusal(tutti_all_reduce(comm, in, out, 1, TUTTI_U32, PremulSum(wrapper, 0.5F)),
                   "created for f32");
    const tutti_op destroyed = PremulSum(wrapper, Word{2});
    expect_refusal(tutti_all_reduce(comm, in, out, 1, TUTTI_U32, destroyed), "unknown");
    expect_refusal(tutti_op_destroy(comm, TUTTI_SUM), "not created");
  });
}

TEST(Arguments, AreCheckedAgainstTheirSpansInCpp) {
  misbehave([](const Comm& comm, tutti_comm*, Word* in, Word* out) {
    const std::span four(in, 4);
    const std::span five(out, 5);
    std::array<float, 4> floats{};
    expect_error(TUTTI_INVALID_ARGUMENT, {"holds 5", "needs 4"}, [&] { comm.all_reduce(four, five); });
    expect_error(TUTTI_INVALID_ARGUMENT, {"needs 8"}, [&] { comm.all_gather(four, five); });
    expect_error(TUTTI_INVALID_ARGUMENT, {"differ in type"}, [&] { comm.all_reduce(four, floats); });
    expect_error(TUTTI_INVALID_ARGUMENT, {"multiple"}, [&] { comm.all_to_all(five, five); });
    expect_error(TUTTI_INVALID_ARGUMENT, {"block 1 ends past"}, [&] {
      comm.all_gather_v(four, five, {Sizes{4, 2}});
    });
    expect_error(TUTTI_INVALID_ARGUMENT, {"one entry for each rank"},
                 [&] { comm.all_gather_v(four, five, {Sizes{4}}); });
    expect_error(TUTTI_INVALID_ARGUMENT, {"needs 6"}, [&] {
      comm.all_to_all_matrix(four, five, Sizes{1, 1, 5, 1});
    });
  });
}

TEST(Arguments, MayBeNullWhenDestroying) {
  for (const tutti_status status :
       {tutti_comm_destroy(nullptr), tutti_stream_destroy(nullptr), tutti_event_destroy(nullptr),
        tutti_request_destroy(nullptr), tutti_mem_free(nullptr)})
    EXPECT_EQ(status, TUTTI_OK);
  EXPECT_EQ(tutti_comm_rank(nullptr), -1);
  EXPECT_EQ(tutti_type_size(static_cast<tutti_type>(14)), 0U);
}

static_assert(TypeOf<std::int16_t>::value == TUTTI_I16 && TypeOf<unsigned long long>::value == TUTTI_U64);
static_assert(!std::is_constructible_v<Output, const Words&> && !std::is_constructible_v<Output, Words&&>);

}  // namespace
}  // namespace tutti::test
