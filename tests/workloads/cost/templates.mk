templates: $(foreach part,$(shell seq $(FILES)),part$(part).o)
	g++ $^ -o $@

part%.o: templates.cpp
	g++ -O1 -g -DPART=$* -c $< -o $@
