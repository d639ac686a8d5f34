// Compiled once for each PART, it makes much debug info. Each part works for a moment as the program starts.
#include <algorithm>
#include <map>
#include <regex>
#include <sstream>
#include <unordered_map>

namespace {
template <int N> struct Key {
    std::string text;
    bool operator<(const Key &other) const { return text < other.text; }
};

template <int N> size_t work() {
    std::map<Key<N>, std::vector<Key<N>>> groups;
    std::regex word("([a-z]+)([0-9]+)");
    std::smatch parts;
    for (int i = 0; i < 12000; i++) {
        std::ostringstream out;
        out << "word" << i * 7919 % 1009;
        std::string text = out.str();
        if (std::regex_match(text, parts, word)) groups[{parts[2]}].push_back({text});
    }
    for (auto &group : groups) std::sort(group.second.begin(), group.second.end());
    return groups.size();
}

volatile size_t done = work<PART>() + work<PART + 1000>() + work<PART + 2000>() + work<PART + 3000>();
}

#if PART == 1
int main() {}
#endif
