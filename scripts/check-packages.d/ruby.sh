# shellcheck shell=bash disable=SC2154
# Builds the gem, installs it away from the checkout, and tries it with the program in $installed/bin.
debian ruby
(
    export GEM_HOME=$work/gems
    mkdir "$work/ruby"
    (cd ruby && /usr/bin/gem build --silent --output "$work/ruby/scoville.gem" scoville.gemspec)
    cd "$work/ruby" || exit
    /usr/bin/gem install --silent --local --no-document scoville.gem
    cat >block.rb <<'RUBY'
require "scoville"
profile = Scoville.profile do
  Scoville.span("fold") { (1..8_000_000).inject(:^) }
end
top = profile.rows("mine", span: "fold").first
abort profile.to_s unless top["line"] == 3 && top["file"].end_with?("block.rb")
RUBY
    PATH=$installed/bin /usr/bin/ruby block.rb
    echo "works: gem"
)
