- name: Configure the machine
  hosts: front_end
  gather_facts: false
  become: true
  tasks:
    - name: Greet those who log in
      ansible.builtin.copy:
        dest: /etc/motd
        content: "Welcome to {{ inventory_hostname }}\n"
        mode: "0644"
